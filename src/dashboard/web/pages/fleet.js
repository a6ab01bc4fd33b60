// Every application, those that need a person first.

import { here, replace, route, to } from "../address.js";
import { get } from "../api.js";
import { command } from "../commands.js";
import { el } from "../dom.js";
import { achievedStep, card, field, frame, hasOwnNews, heading, images, phasePill, releaseLink, row, section, spaced } from "../parts.js";

const GROUPS = {
  trouble: ["In trouble", "bad"],
  waiting: ["Waiting for a command", "waiting"],
  moving: ["Under way", "moving"],
  rest: ["At rest", "good"],
};
const HEADS = ["Application", "Release", "Phase", "What is happening"];
const NAME_ONE = "you may not list the Releases of every namespace: type yours below";

export const title = () => "Fleet";

// Someone who may read only some namespaces has to name one. Their browser keeps the last that they could read.
export async function load({ query: { q, namespace, state, page } }) {
  const list = (namespace) => get(route(["fleet"], { q, namespace, state, page }));
  const data = await list(namespace).catch((error) => {
    if (error.status !== 403 || namespace) throw error;
    return localStorage.namespace ? list(localStorage.namespace) : Promise.reject({ ...error, message: NAME_ONE });
  });
  if (namespace) localStorage.namespace = namespace;
  return data;
}
export const refused = ({ query }) => filters(query, []);

function filters(query, namespaces) {
  const set = (name) => ({ target }) => replace(to.fleet({ ...here().query, page: "", [name]: target.value }));
  return el(".filters", { role: "search" },
    field("Search", el("input", { id: "search", type: "search", value: query.q, oninput: set("q"), placeholder: "Name, image, phase or cause" })),
    field("Namespace", el("input", { id: "namespace", list: "namespaces", value: query.namespace, onchange: set("namespace"), autocomplete: "off" })),
    el("datalist", { id: "namespaces" }, namespaces.map((value) => el("option", { value }))));
}

const tiles = (counts, query) => el("nav.tiles", { "aria-label": "Filter by state" }, Object.entries(GROUPS).map(([state, [text, tone]]) => {
  const isChosen = query.state === state;
  const href = to.fleet({ ...query, page: "", state: isChosen ? "" : state });
  return el(`a.tile.${counts[state] ? tone : "past"}`, { href, "aria-current": isChosen && "true" }, el("strong", counts[state] ?? 0), text);
}));

function rowOf({ namespace, name, application, release, others }) {
  const isNews = hasOwnNews(application, release) && !others.some((it) => it.name === application.release);
  return row(HEADS, [
    [el("a", { href: to.application(namespace, name) }, name), el("small", namespace)],
    release ? [releaseLink(namespace, release.name), el("small", images(release.images.slice(0, 2)), release.images.length > 2 && `and ${release.images.length - 2} more`),
      others.map((it) => el("small", releaseLink(namespace, it.name), ` ${spaced(it.phase).toLowerCase()}`))] : "None yet",
    [phasePill(release ?? application), achievedStep(release),
      release?.blame === "incumbent" && el("small", `The fault is in ${release.incumbent}`)],
    [isNews && el("p.message", el("strong", `The Application is ${spaced(application.phase).toLowerCase()}. `), application.findings),
      others.map((it) => it.findings && el("span.findings", el("strong", `${it.name}: `), it.findings)),
      el("span.findings", release?.findings),
      release?.behind && el("small", "Baton has yet to answer the latest change.")],
  ], `${namespace}/${name}`);
}

// One table, so that a row that changes its group keeps its focus.
function list({ items, page, pages }, query) {
  const rows = [...Map.groupBy(items, (it) => it.state)].map(([state, own]) => [
    el(`tr.group.${GROUPS[state][1]}`, { key: state }, el("th", { colspan: HEADS.length }, el("h2", GROUPS[state][0]))),
    own.map(rowOf),
  ]);
  const turn = (text, number) => number >= 1 && number <= pages && el("a", { key: text, href: to.fleet({ ...query, page: number }) }, text);
  return section("card.fleet", "list", frame(HEADS, rows),
    pages > 1 && el("nav.pager", { "aria-label": "Pages of the list" }, turn("Previous", page - 1), el("span", `Page ${page} of ${pages}`), turn("Next", page + 1)));
}

function empty({ namespace, flags }, query) {
  if (query.q || query.state) {
    return card("No application matches", el("p", el("a", { href: to.fleet({ namespace: query.namespace }) }, "Clear the filters")));
  }
  return card(namespace ? `There are no applications in the namespace ${namespace}` : "There are no applications in any namespace",
    command({ purpose: "To ship one", command: `baton ${namespace ? `-n ${namespace} ` : ""}ship APP -f PATH${flags}` }));
}

export const draw = (data, { query }) => [
  heading([], "Fleet", el("span.quiet", data.namespace ? `namespace ${data.namespace}` : "every namespace")),
  tiles(data.counts, query),
  filters(query, data.namespaces),
  data.items.length > 0 ? list(data, query) : empty(data, query),
];
