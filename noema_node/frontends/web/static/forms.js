// Filters that apply as you type, drafts that outlive the page, and failures that keep the text.
import { refresh } from "./live.js";

const byId = (id) => document.getElementById(id);

if (byId("done")) {
  const address = new URL(location);
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
  setTimeout(() => byId("done").remove(), 6000);
}

for (const form of document.querySelectorAll("[data-as-you-type]")) {
  let timer;
  const apply = () => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
    history.replaceState(null, "", location.pathname + (query.size ? `?${query}` : ""));
    refresh();
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(apply, 120);
  });
  form.addEventListener("submit", (event) => event.preventDefault());
}

// A draft is kept with the version that it began from. Saved on a newer one, it would undo the
// edits in between.
const editor = document.querySelector("[data-draft]");
const draft = `draft ${location.pathname}`;
let unsaved = false;

if (editor && sessionStorage[draft]) {
  for (const [name, value] of JSON.parse(sessionStorage[draft])) {
    if (editor.elements[name]) editor.elements[name].value = value;
  }
  byId("restored").hidden = false;
  unsaved = true;
}

function forgetDraft() {
  unsaved = false;
  delete sessionStorage[draft];
}

addEventListener("input", ({ target }) => {
  unsaved ||= target.matches("textarea, [data-draft] input");
  if (!editor) return;
  try {
    sessionStorage[draft] = JSON.stringify([...new FormData(editor)]);
  } catch {
    delete sessionStorage[draft]; // Too large. An older draft must not come back in its place.
  }
});

addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

document.addEventListener("refreshed", () => {
  if (byId("arrived")) byId("arrived").hidden = byId("version").dataset.version === editor.base.value;
});

// What was typed during a save would be lost when the page moves on.
function freeze(form, frozen) {
  for (const field of form.querySelectorAll("textarea")) field.readOnly = frozen;
}

addEventListener("htmx:beforeSend", ({ target }) => freeze(target, true));

addEventListener("htmx:beforeOnLoad", ({ target, detail }) => {
  if (detail.xhr.status === 204) forgetDraft();
  else freeze(target, false);
});

addEventListener("htmx:sendError", ({ target }) => {
  freeze(target, false);
  const notice = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
  notice.textContent =
    "Noema did not answer. What you typed is still here. Start “noema ui” again, open its address in another tab, and then try again here.";
  target.querySelector(".outcome")?.replaceChildren(notice);
});

// A page that the back button brings from memory may be a form that was sent already.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && document.querySelector("textarea[readonly]")) location.reload();
});

addEventListener("click", async (event) => {
  const { target } = event;
  if (target.closest("[data-discard]")) {
    if (!unsaved || confirm("Discard what you have typed?")) forgetDraft();
    else event.preventDefault();
  }
  if (target.dataset.copy) {
    await navigator.clipboard.writeText(byId(target.dataset.copy).textContent);
    target.textContent = "Copied";
  }
});

if (matchMedia("(max-width: 760px)").matches) {
  for (const part of document.querySelectorAll("[data-closed-on-phones]")) part.open = false;
}
