// Keeps each `data-live` part of the page current. Only the nodes that differ are touched, so the
// focus, a selection and the scroll position stay. Nothing that a person types in is live.
const POLL_MS = 250;
const offline = document.getElementById("offline");
let revision = document.body.dataset.revision;
let loading = null;
let dueAt = Date.now() + 1000;

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id || !old.attributes) {
    return old.replaceWith(fresh);
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const was = [...old.childNodes];
  const now = [...fresh.childNodes];
  // Each new node takes the next old one that equals it. Those in between are patched in pairs.
  const text = (node) => node.outerHTML ?? null;
  const known = was.map(text);
  let done = 0;
  let waiting = [];
  const settle = (end) => {
    const stale = was.slice(done, end);
    waiting.forEach((node, n) => (stale[n] ? patch(stale[n], node) : old.insertBefore(node, was[end] ?? null)));
    stale.slice(waiting.length).forEach((node) => node.remove());
    [done, waiting] = [end + 1, []];
  };
  for (const node of now) {
    const match = text(node) ? known.indexOf(text(node), done) : -1;
    if (match < 0) waiting.push(node);
    else settle(match);
  }
  settle(was.length);
}

/** Load this address again. A later call ends an earlier one. */
export async function refresh() {
  loading?.abort();
  const mine = (loading = new AbortController());
  const start = Date.now();
  try {
    const response = await fetch(location.href, { signal: mine.signal });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    revision = page.body.dataset.revision ?? revision;
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) patch(part, fresh);
      htmx.process(part);
    }
    // An error page has none of this page's parts, so its message goes below them.
    const problem = response.ok ? null : page.querySelector(".alone p");
    if (problem && !document.querySelector(".alone")) {
      problem.className = "toast bad";
      document.getElementById("warnings").replaceChildren(problem);
    }
    document.dispatchEvent(new Event("refreshed"));
  } catch (error) {
    if (!mine.signal.aborted) offline.hidden = false;
  } finally {
    // A page that is costly to make is asked for less often.
    dueAt = Date.now() + Math.max(1000, 20 * (Date.now() - start));
    if (loading === mine) loading = null;
  }
}

async function poll() {
  if (!document.hidden && !loading) {
    try {
      const response = await fetch(document.body.dataset.revisionUrl);
      offline.hidden = response.ok;
      // Peers and transfers change without the log.
      const isDue = document.querySelector("[data-timed]") && Date.now() > dueAt;
      if (response.ok && ((await response.text()) !== revision || isDue) && !loading) await refresh();
    } catch {
      offline.hidden = false;
    }
  }
  setTimeout(poll, offline.hidden ? POLL_MS : 2000);
}

setTimeout(poll, POLL_MS);
