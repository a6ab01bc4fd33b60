// The address after the #, which holds everything that a link to a page needs.

function withQuery(path, query = {}) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `${path}?${text}` : path;
}

const pathOf = (...parts) => parts.map(encodeURIComponent).join("/");

export const to = {
  fleet: (query) => withQuery("#/", query),
  clusters: (query) => withQuery("#/clusters", query),
  application: (namespace, name, query) => withQuery(`#/${pathOf(namespace, "applications", name)}`, query),
  release: (namespace, name, query) => withQuery(`#/${pathOf(namespace, name)}`, query),
};

// The address of some JSON. It is relative, as a proxy may serve the page under a path.
export const route = (parts, query) => withQuery(`api/v1/${pathOf(...parts)}`, query);

export function here() {
  const [, path, search] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const query = Object.fromEntries(new URLSearchParams(search));
  const parts = path.split("/").filter(Boolean);
  const [namespace, second, third] = parts;
  const page = parts.length === 0 ? "fleet"
    : parts.length === 1 && namespace === "clusters" ? "clusters"
    : parts.length === 2 ? (query.view === "diff" ? "diff" : "release")
    : parts.length === 3 && second === "applications" ? "application"
    : "unknown";
  return { page, path, namespace, name: third ?? second, query };
}

// For a filter that changes as a person types, which is not worth an entry in the browser's history.
export function replace(hash) {
  history.replaceState(history.state, "", hash);
  dispatchEvent(new Event("refresh"));
}
