// Keeps the list up to date by fetching the page again.

const SHORTEST_PAUSE = 3000;
/** A slow search or network is asked that much less often. */
const PAUSE_FOR_EACH_MILLISECOND = 5;

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(60_000) });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [shown, fresh] = [document, page].map((each) => each.getElementById("items"));
  if (!shown || !fresh) throw new Error(response.statusText);
  document.title = page.title;
  if (shown.innerHTML === fresh.innerHTML) return;
  const focused = shown.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  shown.replaceChildren(...fresh.childNodes);
  [...shown.querySelectorAll("a")]
    .find((link) => link.getAttribute("href") === focused)
    ?.focus({ preventScroll: true });
}

for (let pause = SHORTEST_PAUSE; ; ) {
  await new Promise((resolve) => setTimeout(resolve, pause));
  const began = performance.now();
  const isStale = await refresh().then(
    () => false,
    () => true,
  );
  document.getElementById("stale")?.toggleAttribute("hidden", !isStale);
  pause = SHORTEST_PAUSE + PAUSE_FOR_EACH_MILLISECOND * Math.min(performance.now() - began, 10_000);
}
