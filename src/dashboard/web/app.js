// Chooses the page from the address, polls its data, and says when that data is no longer current.
//
// A page's module has `title(place)`, `load(place)` and `draw(data, place)`. It may have `refused(place)`,
// which is shown under the reason if the server has no data for it.

import { here, to } from "./address.js";
import { get } from "./api.js";
import { el, focusOn, identityOf, patch } from "./dom.js";
import * as application from "./pages/application.js";
import * as clusters from "./pages/clusters.js";
import * as diff from "./pages/diff.js";
import * as fleet from "./pages/fleet.js";
import * as release from "./pages/release.js";
import { heading, section, sentence } from "./parts.js";

const POLL_MS = 2000;
// Timers stop in a hidden tab and on a sleeping machine, so no request may have failed yet.
const FRESH_MS = 10000;
const REFUSALS = { 400: "Not found", 403: "Not allowed", 404: "Not found" };

const unknown = {
  title: () => "Not found",
  load: () => Promise.reject({ status: 404, message: "the dashboard has no such page" }),
};
const PAGES = { fleet, clusters, application, release, diff, unknown };
const [main, navigation, hub, link, banner] = ["page", "pages", "hub", "link", "stale"].map((id) => document.getElementById(id));

let timer, latest, answeredAt, failure, visit, onDrawn;

function showFreshness() {
  const isOld = answeredAt && Date.now() - answeredAt > FRESH_MS;
  const cause = failure ?? (isOld ? "the dashboard has not answered since" : undefined);
  const isToday = answeredAt?.toDateString() === new Date().toDateString();
  const since = isToday ? answeredAt.toLocaleTimeString() : answeredAt?.toLocaleString();
  document.body.classList.toggle("stale", Boolean(cause));
  link.className = cause ? "" : answeredAt ? "live" : "loading";
  patch(link, cause ? "Stale" : answeredAt ? "Live" : "Loading");
  patch(banner, cause && [el("strong", since ? `Stale since ${since}. ` : "Nothing to show yet. "), sentence(cause)]);
}

async function contentOf(page, place) {
  try {
    return page.draw(await page.load(place), place);
  } catch (error) {
    if (!REFUSALS[error.status]) throw error;
    return [
      heading([], REFUSALS[error.status]),
      section("verdict.past", "refusal", el("p.message", sentence(error.message)),
        el("p", el("a", { href: to.fleet() }, "See the fleet"))),
      page.refused?.(place),
    ];
  }
}

async function refresh() {
  clearTimeout(timer);
  const place = (latest = here());
  try {
    const content = await contentOf(PAGES[place.page], place);
    if (place !== latest) return;
    patch(main, content);
    [answeredAt, failure] = [new Date(), undefined];
    onDrawn?.();
    onDrawn = undefined;
    if (!hub.textContent) get("hub").then((address) => patch(hub, address), () => {});
  } catch (error) {
    if (place !== latest) return;
    failure = error.message;
  }
  showFreshness();
  timer = setTimeout(refresh, POLL_MS);
}

// The browser cannot restore a place on a page that is drawn later, so each entry of its history has a note.
function leave() {
  if (visit) sessionStorage.setItem(visit, JSON.stringify({ top: scrollY, focus: identityOf(document.activeElement) }));
}

function arrive() {
  leave();
  if (!history.state) history.replaceState(`${Date.now()} ${Math.random()}`, "");
  const [place, before, isFirst] = [here(), latest, !visit];
  visit = history.state;
  const noted = JSON.parse(sessionStorage.getItem(visit));
  const isAnother = before?.path !== place.path;
  if (isAnother) {
    document.getElementById("action").close();
    main.replaceChildren();
    answeredAt = undefined;
  }
  onDrawn = () => {
    if (noted || isAnother || before.query.page !== place.query.page) scrollTo(0, noted?.top ?? 0);
    if (isAnother && !isFirst) main.focus({ preventScroll: true });
    if (noted?.focus) focusOn(main, noted.focus);
  };
  document.title = `${PAGES[place.page].title(place)} · Baton`;
  const tab = (page, text) => el("a", { href: to[page](), "aria-current": place.page === page && "page" }, text);
  patch(navigation, [tab("fleet", "Fleet"), tab("clusters", "Clusters")]);
  showFreshness();
  refresh();
}

history.scrollRestoration = "manual";
addEventListener("hashchange", arrive);
addEventListener("pagehide", leave);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", () => {
  showFreshness();
  if (!document.hidden) refresh();
});
setInterval(showFreshness, 1000);
arrive();
