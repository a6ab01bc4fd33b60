// The part of a Release's page that shows its steps, clusters, workloads and checks.

import { paragraphs } from "../commands.js";
import { el } from "../dom.js";
import { andMore, card, firstOf, pill, section, table, ways } from "../parts.js";

const MOST_CLUSTERS = 10;
const MOST_NAMED = 6;
export const BLAME_TONES = { incumbent: "incumbent", release: "bad", cluster: "held", other: "held" };
const STANDING_TONES = {
  achieved: "good", returned: "good", moving: "moving", returning: "moving", leaving: "moving",
  "no answer": "held", skipped: "held", unhealthy: "bad", waiting: "past", left: "past",
};
const STEPS = { achieved: ["good", "reached"], moving: ["moving", "current"], ahead: ["past", "not reached"], passedOver: ["past", "passed over"] };
const PARTS = {
  done: ["past", "done"], waiting: ["blank", "waiting"], ahead: ["blank", "not yet"],
  notSelected: ["blank", "not selected"], passedOver: ["blank", "passed over"],
};

const kindOf = (side) => (["contender", "serving"].includes(side.role) ? "new" : "old");
const namesOf = (clusters, most) => firstOf(clusters.map((it) => it.name), most);
const rest = (count) => count > 0 && el("p.quiet", `And ${count} more: baton status -o json has every cluster.`);

const steps = (it) => it.steps.length > 0 && card("Steps", el("ol.steps", it.steps.map((step) => el(`li.${STEPS[step.state][0]}`,
  el("strong", step.name), !it.aborted && el("span.state", STEPS[step.state][1], step.isTarget && !it.past && ", target"),
  el("small", `pods ${step.capacity.incumbent}% + ${step.capacity.contender}%`),
  el("small", `traffic ${step.traffic.incumbent} : ${step.traffic.contender}`),
  [step.selector && `clusters ${step.selector}`, step.gate, step.batch && `in batches of ${step.batch}`].map((text) => text && el("small", text))))));

function grid(it) {
  const standing = (cluster) => [STANDING_TONES[cluster.standing] ?? BLAME_TONES[it.blame] ?? "past", cluster.standing];
  // In an abort no cluster follows a step, and each has only its standing.
  const hasSteps = it.clusters.some((cluster) => cluster.step || cluster.standing === "waiting");
  const hasState = it.clusters.some((cluster) => !cluster.step && cluster.standing !== "waiting");
  const cellsOf = (cluster) => [
    ...(hasSteps ? cluster.steps.map((part) => PARTS[part] ?? standing(cluster)) : []),
    ...(hasState ? [standing(cluster)] : []),
  ];
  // In a large fleet, clusters that are at the same place share a row.
  const keyOf = (cluster) => (it.clusters.length > MOST_CLUSTERS ? JSON.stringify([cellsOf(cluster), cluster.state, cluster.skipped]) : cluster.name);
  const groups = Map.groupBy(it.clusters, keyOf);
  const rows = [...groups.values()].map((group) => [
    [namesOf(group, 3), group[0].skipped && el("small", `skipped: ${group[0].skipped}`)],
    ...cellsOf(group[0]).map(([tone, word]) => el(`.cell.${tone}`, word)),
  ]);
  const heads = ["Cluster", ...(hasSteps ? it.steps.map((step) => step.name) : []), ...(hasState ? ["State"] : [])];
  return rows.length > 0 && section("card.grid", "grid", el("h2", "Clusters"), table(heads, rows, [...groups.keys()]));
}

function progress(it) {
  const rows = [["done", "Done", "good"], ["moving", "Moving", "moving"], ["waiting", "Waiting", "past"]].map(([state, word, tone]) => {
    const own = it.clusters.filter((cluster) => cluster.state === state);
    return [pill(tone, word), own.length, el("span.findings", namesOf(own, MOST_NAMED))];
  });
  return it.clusters.length > (it.batch ? 0 : MOST_CLUSTERS) && section("card", "progress",
    el("h2", it.batch ? `Batch ${it.batch.number} of ${it.batch.count}` : "Progress"), table(["State", "Clusters", "Names"], rows));
}

const meter = (kind, part, whole, text) => el(".meter",
  el(".track", el(`.fill.${kind}`, { width: `${Math.min(100, (100 * part) / Math.max(whole, 1))}%` })), el("span.figure", text));

function podsAndTraffic(it) {
  const urgency = (cluster) => (!cluster.sides ? 0 : !cluster.achieved ? 1 : cluster.state === "moving" ? 2 : 3);
  const more = it.clusters.length - MOST_CLUSTERS;
  const shown = more > 0 ? it.clusters.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, MOST_CLUSTERS) : it.clusters;
  const rows = shown.flatMap((cluster) => cluster.sides?.map((side, index) => [
    index === 0 && cluster.name,
    [el(`span.dot.${kindOf(side)}`), side.release, " ", el("span.role", side.role)],
    meter(kindOf(side), side.ready, side.wanted, `${side.ready} ${side.ready > side.wanted ? "→" : "of"} ${side.wanted}`),
    meter(kindOf(side), side.traffic, 100, `${side.traffic}%`),
  ]) ?? [[cluster.name, "no answer", null, null]]);
  return rows.length > 0 && card("Pods and traffic", table(["Cluster", "Release", "Pods ready", "Traffic"], rows), rest(more));
}

function podsInPlace(it) {
  const rowsOf = (cluster) => cluster.workloads.flatMap((workload) =>
    workload.sides.filter((side) => side.pods.length + side.morePods > 0).map((side, index) => [
      index === 0 && cluster.name,
      index === 0 && `${workload.kind} ${workload.name}`,
      [el(`span.dot.${kindOf(side)}`), side.release],
      el("span.findings", andMore(side.pods, side.morePods)),
    ]));
  const all = it.clusters.toSorted((a, b) => a.achieved - b.achieved).map(rowsOf).filter((rows) => rows.length > 0);
  return all.length > 0 && card("Pods that change in place",
    table(["Cluster", "Workload", "Release", "Pods"], all.slice(0, MOST_CLUSTERS).flat()), rest(all.length - MOST_CLUSTERS));
}

function overrides(it) {
  const entries = it.overrides.slice(0, MOST_CLUSTERS).map((entry) => [entry.selector ?? "all", firstOf(entry.changes, MOST_NAMED)]);
  const variants = [...Map.groupBy(it.clusters.filter((cluster) => cluster.variant), (cluster) => cluster.variant).values()];
  return entries.length > 0 && card("Overrides", table(["Clusters", "What it changes"], entries),
    it.overrides.length > entries.length && el("p.quiet", `And ${it.overrides.length - entries.length} more.`),
    variants.length > 1 && el("p.message", `The clusters get ${variants.length} different sets of objects: `,
      variants.slice(0, MOST_NAMED).map((group) => namesOf(group, 3)).join("; "), variants.length > MOST_NAMED ? "; and more." : "."));
}

export function rollout(it) {
  const unlisted = Math.max(0, ...it.clusters.map((cluster) => cluster.moreWorkloads));
  const pods = it.sadPods.map((pod) => [pod.cluster, pod.name, [el("strong", pod.reason), el("small", pod.message)]]);
  const checks = it.checks.map((check) => [check.cluster || "all", `${check.step}/${check.name}`,
    pill({ Passed: "good", Pending: "waiting" }[check.result] ?? "bad", check.result), check.message]);
  return [
    steps(it), grid(it), progress(it), podsAndTraffic(it),
    pods.length > 0 && card("Unhealthy pods", table(["Cluster", "Pod", "Cause"], pods, it.sadPods.map((pod) => `${pod.cluster} ${pod.name}`))),
    checks.length > 0 && card("Checks", table(["Cluster", "Check", "Result", "Message"], checks)),
    ways(it.ways, unlisted > 0 && el("p.quiet", `And up to ${unlisted} more in a cluster: the diff lists them all.`)),
    podsInPlace(it), overrides(it),
    it.notes.length > 0 && card("Notes", paragraphs(it.notes)),
  ];
}
