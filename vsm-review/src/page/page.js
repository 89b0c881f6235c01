// Shows source and steps through runs. Everything that it shows is already in the page.

/** The graph starts no smaller than this, so that it can be read, and scrolls instead. */
const SMALLEST_FIRST_SCALE = 0.75;

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
function all(selector, within = document) {
  return /** @type {HTMLElement[]} */ ([...within.querySelectorAll(selector)]);
}

const [canvas, inspector, controls, position] = ["#canvas", "#inspector", "#controls", "#position"].map(
  (selector) => all(selector)[0],
);
const [graph] = all("#graph");
const runs = /** @type {HTMLSelectElement} */ (all("#runs")[0]);
const [previous, next] = /** @type {HTMLButtonElement[]} */ (all("#previous, #next"));
const picture = canvas.querySelector("svg");
const parts = all("[data-item], [data-arrow]", canvas);
let [scale, current] = [1, 0];

/** @param {number} wanted */
function zoom(wanted) {
  scale = Math.min(Math.max(wanted, 0.1), 2.5);
  if (picture) picture.style.width = `${picture.viewBox.baseVal.width * scale}px`;
}

/**
 * @param {string} key The item whose source to show.
 * @param {string} [arrow] The arrow to put into words before it.
 */
function inspect(key, arrow) {
  const source = document.getElementById(key)?.closest(".item");
  if (!source) return;
  const listing = document.createElement("pre");
  listing.append(...source.cloneNode(true).childNodes);
  for (const anchor of all("[id]", listing)) anchor.remove();
  const words = /** @type {HTMLTemplateElement | null} */ (document.getElementById(`arrow-${arrow}`));
  inspector.replaceChildren(words?.content.cloneNode(true) ?? "", listing);
  inspector.scrollTop = 0;
  for (const part of parts) part.classList.toggle("inspected", part.dataset.item === key);
}

/** Opens the section that the address leads into. */
function reveal(hash = location.hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  const section = target?.closest("details");
  if (section) section.open = true;
  target?.scrollIntoView();
}

/** @param {Element | undefined} part */
function centre(part) {
  if (!part) return;
  const [box, frame] = [part.getBoundingClientRect(), canvas.getBoundingClientRect()];
  canvas.scrollBy(
    box.x + box.width / 2 - (frame.x + frame.width / 2),
    box.y + box.height / 2 - (frame.y + frame.height / 2),
  );
}

/** @param {number} index The step of the chosen run to show. */
function show(index) {
  const lists = all(".steps");
  for (const list of lists) list.hidden = list.id !== runs.value;
  const list = /** @type {HTMLOListElement | undefined} */ (lists.find((each) => !each.hidden));
  const steps = list ? all("li", list) : [];
  current = index;
  const step = steps[index];
  const past = steps.slice(0, index).filter((each) => each.classList.contains("ok"));
  /** @type {(part: HTMLElement, step: HTMLElement) => boolean} */
  const isIn = ({ dataset }, step) =>
    dataset.arrow ? dataset.arrow === step.dataset.arrow : dataset.item === step.dataset.state;
  for (const part of parts) {
    part.classList.toggle("now", step !== undefined && isIn(part, step));
    part.classList.toggle(
      "past",
      past.some((each) => isIn(part, each)),
    );
  }
  for (const each of steps) each.ariaCurrent = each === step ? "step" : null;
  graph.classList.toggle("stepping", step !== undefined);
  if (step?.dataset.call) inspect(step.dataset.call);
  controls.hidden = step === undefined;
  previous.disabled = index === 0;
  next.disabled = index + 1 >= steps.length;
  const first = list?.start ?? 1;
  position.textContent = `Step ${first + index} of ${first + steps.length - 1}`;
  centre(all(".now:not(.arrow)", canvas).at(-1));
  if (list && step) list.scrollTop = step.offsetTop - list.clientHeight / 4;
}

for (const part of all("[data-item]", canvas)) {
  part.tabIndex = 0;
  part.role = "button";
  const choose = () => inspect(part.dataset.item ?? "", part.dataset.arrow);
  part.addEventListener("click", choose);
  part.addEventListener("keydown", (event) => {
    if (event.key === "Enter") choose();
  });
}
for (const part of all(".types [data-item]")) {
  part.addEventListener("click", () => location.assign(`#${part.dataset.item}`));
}
inspector.addEventListener("click", (event) => {
  const link = event.target instanceof HTMLAnchorElement && event.target.getAttribute("href");
  if (!link) return;
  event.preventDefault();
  inspect(link.slice(1));
});
for (const button of all("[data-zoom]")) {
  button.addEventListener("click", () => zoom(scale * Number(button.dataset.zoom)));
}
for (const button of all("[data-run]")) {
  button.addEventListener("click", () => {
    runs.value = button.dataset.run ?? "";
    show(0);
    graph.scrollIntoView();
    next.focus({ preventScroll: true });
  });
}
for (const list of all(".steps")) {
  for (const [index, button] of all("button", list).entries()) {
    button.addEventListener("click", () => show(index));
  }
}
runs.addEventListener("change", () => {
  show(0);
  graph.scrollIntoView();
});
addEventListener("hashchange", () => reveal());
addEventListener("click", ({ target, defaultPrevented }) => {
  if (target instanceof HTMLAnchorElement && !defaultPrevented) reveal(target.hash);
});
addEventListener("beforeprint", () => {
  for (const each of all("details")) each.toggleAttribute("open", true);
});
previous.addEventListener("click", () => show(current - 1));
next.addEventListener("click", () => show(current + 1));

if (picture) {
  const { width, height } = picture.viewBox.baseVal;
  const fitting = Math.min((canvas.clientWidth - 2) / width, (canvas.clientHeight - 2) / height);
  zoom(Math.min(1, Math.max(SMALLEST_FIRST_SCALE, fitting)));
  centre(canvas.querySelector(".start") ?? undefined);
}
show(0);
reveal();
