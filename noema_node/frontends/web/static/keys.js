// Keyboard shortcuts. The list that `?` shows is in layout.html.
const search = document.getElementById("search");
const page = (key) => [...document.querySelectorAll("#pages a")].find((a) => a.dataset.key === key);
let last = "";

function moveThroughResults(event, step) {
  const stops = [search, ...document.querySelectorAll("#results a.name")];
  const at = stops.indexOf(event.target);
  if (at < 0 || !stops[at + step]) return;
  event.preventDefault();
  stops[at + step].focus();
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const before = last;
  last = "";
  if (event.isComposing || event.altKey) return;
  if (event.ctrlKey || event.metaKey) {
    const editor = document.querySelector("[data-draft]");
    if (editor && (key === "Enter" || key === "s")) {
      event.preventDefault();
      editor.requestSubmit();
    }
  } else if (key === "ArrowDown" || key === "ArrowUp") {
    moveThroughResults(event, key === "ArrowDown" ? 1 : -1);
  } else if (!target.matches("input, textarea, select")) {
    if (before === "g") page(key)?.click();
    else if (key === "?") document.getElementById("keys").togglePopover();
    else if (key === "/") {
      event.preventDefault();
      if (search) search.select();
      else location = `${page("n").href}#search`;
    } else last = key;
  }
});
