// Commands to type, each with a button that copies it.

import { el } from "./dom.js";

const SHOWN_MS = 4000;

// The clipboard holds one thing, so at most one button says that it has been copied.
let copied, timer;

function show(command) {
  copied = command;
  for (const row of document.querySelectorAll(".command")) {
    row.querySelector("button").textContent = row.querySelector("code").textContent === copied ? "Copied" : "Copy";
  }
  document.getElementById("spoken").textContent = copied ? "Copied" : "";
}

async function copy({ currentTarget }) {
  const code = currentTarget.parentNode.querySelector("code");
  const text = code.textContent;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page that came over plain HTTP from another machine has no clipboard API.
    getSelection().selectAllChildren(code);
    if (!document.execCommand("copy")) return;
  }
  show(text);
  clearTimeout(timer);
  timer = setTimeout(show, SHOWN_MS);
}

export const command = ({ purpose, command }) => el(".command", el("span", purpose), el("code", command),
  el("button", { type: "button", "aria-label": `Copy: ${purpose}`, onclick: copy }, command === copied ? "Copied" : "Copy"));

const split = (all) => all.flatMap((text) => text.split("\n")).filter(Boolean);

// Findings, notes and errors repeat what others wrote, so nothing in them is offered as a command.
export const paragraphs = (all) => split(all).map((line) => el("p.message", line));

// Remedies, and what a command prints. A line that ends in a command becomes that command.
export const lines = (all) => split(all).map((line) => {
  const [, purpose, rest] = line.match(/^(.*?): ((?:kubectl|baton) .*)$/) ?? [];
  return rest ? command({ purpose, command: rest }) : el("p.message", line);
});
