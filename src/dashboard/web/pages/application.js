// One application: its Releases, and its history across them.

import { route, to } from "../address.js";
import { get, remembering } from "../api.js";
import { el } from "../dom.js";
import { achievedStep, applicationStatus, card, heading, images, phasePill, releaseLink, table, time, timeline } from "../parts.js";

// As many as the server gives at a time.
const ENTRIES = 1000;
const getHistory = remembering();

export const title = ({ namespace, name }) => `Application ${name} · ${namespace}`;

export async function load({ namespace, name, query: { before } }) {
  const path = ["namespaces", namespace, "applications", name];
  const data = await get(route(path));
  // A database that failed, or that has gained entries of deleted Releases, is read again each minute.
  const version = `${data.version} ${data.hasDatabase && new Date().getMinutes()}`;
  return { ...data, history: await getHistory(route([...path, "history"], { before }), version) };
}

const releases = (all) => card("Releases", table(["Release", "Phase", "Created", "What is happening"], all.map((it) => [
  [releaseLink(it.namespace, it.name), el("small", it.follow ? "follows a change of the clusters" : images(it.images))],
  [phasePill(it), achievedStep(it)],
  it.created && el("small", time(it.created)),
  el("span.findings", it.findings),
]), all.map((it) => it.name)));

function history({ namespace, name, hasDatabase, history: { items, warning } }, query) {
  const link = (text, more) => el("a", { key: text, href: to.application(namespace, name, { ...query, ...more }) }, text);
  return card("History",
    el("nav.pager", { "aria-label": "Parts of the history" },
      query.only ? link("Show everything", { only: "" }) : link("Show only commands", { only: "commands" }),
      query.before && link("Newest", { before: "" }),
      items.length === ENTRIES && link("Older", { before: items[0].time })),
    warning && el("p.message", el("strong", "Entries may be missing: "), warning),
    timeline(items.filter((it) => it.commanded || !query.only)),
    !hasDatabase && el("p.quiet", "This is what the Releases hold: the latest 64 entries of each. With --database-url, the dashboard has the rest too."));
}

export const draw = (data, { query }) => [
  heading([[data.namespace, to.fleet({ namespace: data.namespace })]], data.name,
    el("span.quiet", data.application?.follows ? "application, which follows its clusters" : "application")),
  data.application && applicationStatus(data.name, data.application),
  el(".columns.even", el("", data.releases.length > 0 ? releases(data.releases) : card("It has no Releases")), history(data, query)),
];
