// Runs before the first paint, so that a chosen theme does not flash.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  localStorage.theme = root.dataset.theme;
  if (root.dataset.theme === system) delete localStorage.theme;
});
