// Draws the notes that the page lists. Titles go on the canvas, and never into the library's
// tooltip, which would read them as HTML.
const box = document.getElementById("drawing");
const COLOURS = ["#3f9486", "#d08a3c", "#6b86d6", "#c8698a", "#8ea040", "#9a75cc", "#4aa0c4", "#c9705a"];
const style = getComputedStyle(box);
const nodes = new Map();
let drawn, pointed;
let fitted = false;

// On the screen, a dot grows more slowly than the zoom.
const radius = (node, zoom) => (node.isCentre ? 7 : 3 + Math.min(4, Math.sqrt(node.near.size) / 1.5)) / zoom ** 0.6;
const isLit = (node) => !pointed || node === pointed || pointed.near.has(node.id);

function drawDot(node, pen, zoom) {
  pen.globalAlpha = isLit(node) ? 1 : 0.15;
  pen.fillStyle = node.colour;
  pen.beginPath();
  pen.arc(node.x, node.y, radius(node, zoom), 0, 2 * Math.PI);
  pen.fill();
  pen.globalAlpha = 1;
}

// The best connected come first, and a title that would cover another is left out.
function drawTitles(pen, zoom) {
  const rank = (node) => (node === pointed || node.isCentre ? 1e6 : node.near.size);
  const [taken, height] = [[], 12 / zoom];
  Object.assign(pen, {
    font: `${height}px ${style.fontFamily}`,
    textAlign: "center",
    textBaseline: "top",
    lineJoin: "round",
    lineWidth: 3 / zoom,
    fillStyle: style.color,
    strokeStyle: style.backgroundColor,
  });
  for (const node of graph.graphData().nodes.filter(isLit).sort((a, b) => rank(b) - rank(a))) {
    const [x, y] = [node.x, node.y + radius(node, zoom) + height / 4];
    const half = pen.measureText(node.title).width / 2 + height / 3;
    if (taken.some((t) => Math.abs(t.x - x) < t.half + half && Math.abs(t.y - y) < 1.5 * height)) continue;
    taken.push({ x, y, half });
    pen.strokeText(node.title, x, y);
    pen.fillText(node.title, x, y);
  }
}

function fit() {
  graph.zoomToFit(0, 45);
  graph.zoom(Math.min(graph.zoom(), 4));
}

const graph = new ForceGraph(box)
  .nodeLabel(() => "")
  .linkLabel(() => "")
  .nodeCanvasObject(drawDot)
  .onRenderFramePost(drawTitles)
  .linkColor((link) => (pointed && [link.source, link.target].includes(pointed) ? pointed.colour : "#88888833"))
  .warmupTicks(100)
  .cooldownTicks(matchMedia("(prefers-reduced-motion: reduce)").matches ? 1 : 60)
  .onNodeHover((node) => {
    pointed = node;
    redraw();
  })
  .onNodeClick((node) => location.assign(node.address))
  .onEngineTick(() => {
    if (!fitted) fit();
    fitted = true;
  });

// Without a pull to the middle, notes with no links drift far from the rest.
graph.d3Force("middle", (heat) => {
  const shape = graph.width() / graph.height() || 1;
  for (const node of graph.graphData().nodes) {
    node.vx -= (node.x * heat * 0.08) / shape;
    node.vy -= node.y * heat * 0.08 * shape;
  }
});
graph.d3Force("charge").strength(-90);

const redraw = () => graph.nodeCanvasObject(drawDot);

// A note that was drawn before keeps its place, and only another filter moves the view.
function load() {
  const list = document.getElementById("nodes");
  box.parentElement.hidden = !list;
  if (!list || drawn?.html === list.outerHTML) return;
  fitted &&= drawn.query === location.search;
  drawn = { html: list.outerHTML, query: location.search };
  const folders = [...new Set([...list.querySelectorAll("a")].map((a) => a.dataset.folder))].sort();
  const listed = [...list.querySelectorAll("a")].map(({ dataset: { id, folder }, href, textContent }) => {
    if (!nodes.has(id)) nodes.set(id, { id });
    return Object.assign(nodes.get(id), {
      address: href,
      title: textContent.length > 32 ? `${textContent.slice(0, 31)}…` : textContent,
      colour: COLOURS[folders.indexOf(folder) % COLOURS.length],
      isCentre: id === list.dataset.centre,
      near: new Set(),
    });
  });
  const links = JSON.parse(list.dataset.edges);
  for (const { source, target } of links) {
    nodes.get(source).near.add(target);
    nodes.get(target).near.add(source);
  }
  graph.warmupTicks(fitted ? 0 : 100).graphData({ nodes: listed, links });
}

const resize = () => graph.width(box.clientWidth).height(box.clientHeight);
new ResizeObserver(resize).observe(box);
document.addEventListener("refreshed", load);
document.getElementById("fit").addEventListener("click", fit);
document.getElementById("theme").addEventListener("click", redraw);
resize();
load();
