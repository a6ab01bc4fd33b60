// The buttons that steer a Release, and the dialog in which the command asks its questions.

import { route } from "./address.js";
import { post } from "./api.js";
import { lines, paragraphs } from "./commands.js";
import { el } from "./dom.js";
import { field, sentence } from "./parts.js";

const VERBS = { advance: "Advance", approve: "Approve", back: "Go back", abort: "Abort", force: "Force" };
const dialog = document.getElementById("action");

// Each stage takes the focus to its safest control, so that a key pressed twice confirms nothing.
function show(title, body, label, onsubmit) {
  const close = el("button", { type: "button", onclick: () => dialog.close() }, label ? "Cancel" : "Close");
  const submit = (event) => {
    event.preventDefault();
    onsubmit(Object.fromEntries(new FormData(event.target)));
  };
  dialog.replaceChildren(el("form", { onsubmit: submit }, el("h2", { id: "action-title" }, title), body,
    el(".buttons", close, label && el("button.primary", label))));
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("input, select") ?? close).focus();
}

// `seen` stays as it was when the dialog opened, so the server refuses if the Release has changed since.
async function send(release, request) {
  const label = VERBS[request.verb];
  show(`${label}: waiting for the hub`, el("p.quiet", "Closing this does not take the command back."));
  const waiting = dialog.firstChild;
  const isAwaited = () => dialog.open && dialog.firstChild === waiting;
  try {
    const { asks, done } = await post(route(["namespaces", release.namespace, "releases", release.name, "actions"]), request);
    if (!isAwaited()) return;
    const changed = request.confirmed && el("p", el("strong", "Things have changed, so nothing was done yet."));
    if (asks) show(asks.question, [changed, lines(asks.lines)], label, () => send(release, { ...request, confirmed: asks }));
    else show("Done", lines(done));
  } catch (error) {
    const isRefused = error.status < 500;
    show(isRefused ? "Refused" : "The outcome is unknown", paragraphs(isRefused ? [error.message]
      : [sentence(error.message), "The hub may have taken the command all the same. Look at the timeline."]));
  } finally {
    dispatchEvent(new Event("refresh"));
  }
}

function formOf(release, action) {
  const names = release.steps.map((step) => step.name);
  const at = names.indexOf(action.to);
  const choice = (steps) => field("To step",
    el("select", { name: "to" }, steps.map((name) => el("option", { value: name, selected: name === action.to && "" }, name))));
  switch (action.verb) {
    case "advance": return choice(names.slice(at));
    case "back": return choice(names.slice(0, at + 1));
    case "approve": return el("p", `This lets it leave the step ${action.step}.`);
    case "abort": return el("p", release.incumbent ? `This returns everything to ${release.incumbent}.` : "This stops its rollout.");
    default: return [
      field("Why? It goes into the history.", el("input", { name: "reason", required: "", autocomplete: "off", maxlength: 1000 })),
      !release.aborted && el("label.choice", el("input", { type: "checkbox", name: "finish" }),
        "Also go to the last step, and skip every soak, check and approval"),
    ];
  }
}

function begin(release, action, seen) {
  const label = VERBS[action.verb];
  show(`${label}: ${release.name}`, formOf(release, action), action.verb === "force" ? "Continue" : label,
    (values) => send(release, { ...action, ...values, finish: "finish" in values, seen }));
}

// A button that does not apply stays, so that it keeps the focus and the others keep their places.
export const buttons = ({ release, actions, seen }) => actions.length > 0 && el(".buttons", { role: "group", "aria-label": "Actions" },
  Object.entries(VERBS).map(([verb, label]) => {
    const action = actions.find((it) => it.verb === verb);
    const isNext = action && release.phase === "WaitingForCommand" && action === actions[0];
    const onclick = () => action && begin(release, action, seen);
    return el(isNext ? "button.primary" : "button", { key: verb, "aria-disabled": !action && "true", onclick }, label);
  }));
