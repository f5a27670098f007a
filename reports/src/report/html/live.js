// Keeps a page whose <main> asks for it up to date. The server has escaped all text, and a parsed document runs nothing.
"use strict";

async function refresh() {
  const began = performance.now();
  const lost = document.getElementById("lost");
  try {
    const reply = await fetch("/", { cache: "no-store" });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    const [shown, fresh] = [document, page].map((it) => it.querySelector("main"));
    if (fresh.innerHTML !== shown.innerHTML && !pressed && getSelection().isCollapsed) {
      const focused = shown.contains(document.activeElement) && document.activeElement.getAttribute("href");
      shown.replaceChildren(...fresh.childNodes);
      [...shown.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
      document.title = page.title;
    }
    lost.hidden = true;
  } catch {
    lost.textContent = "midfuzz no longer answers, so this page is out of date. `midfuzz view RUN` shows the run again.";
    lost.hidden = false;
  }
  // A large run takes longer to count, and is asked less often, so that the view does not slow it.
  setTimeout(refresh, Math.max(1000, 10 * (performance.now() - began)));
}

// A link that is replaced between the press and the release is not followed.
let pressed = false;
addEventListener("pointerdown", () => (pressed = true));
for (const end of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(end, () => (pressed = false));

if (document.querySelector("main[data-refresh]")) setTimeout(refresh, 1000);
