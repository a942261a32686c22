"use strict";

// Each part of the circuit names, in its classes, the cards that read it and that make it.
function startWalk(walk) {
  const cards = [...walk.querySelectorAll(".card")];
  const parts = [...walk.querySelectorAll(".circuit :is(.node, .edge)")];
  const [stage, circuit, back, next, status, progress] =
    [".stage", ".circuit", "#back", "#next", "output", "progress"].map((x) => walk.querySelector(x));
  const behavior = matchMedia("(prefers-reduced-motion: reduce)").matches ? "instant" : "smooth";
  const OVERVIEW = -1;
  let current = OVERVIEW;

  const has = (part, role, card) => part.classList.contains(`${role}-${card.dataset.key}`);
  const isBackward = (card) => card.classList.contains("backward");
  const turn = cards.findIndex(isBackward);
  const madeAt = (part) => cards.findIndex((card) => !isBackward(card) && has(part, "makes", card));
  // A gradient is complete once every use has sent its share.
  const gradedAt = (part) =>
    Math.max(turn, cards.findLastIndex((card) => isBackward(card) && has(part, "reads", card)));

  function show(index) {
    current = Math.max(OVERVIEW, Math.min(index, cards.length - 1));
    const card = cards[current];
    for (const other of cards) other.ariaCurrent = other === card ? "step" : null;
    stage.className = card ? `stage ${isBackward(card) ? "backward" : "forward"}` : "stage";
    for (const part of parts) {
      const isLit = ["reads", "makes", "joins"].some((role) => card && has(part, role, card));
      part.classList.toggle("lit", isLit);
      part.classList.toggle("ahead", Boolean(card) && current < madeAt(part));
      part.classList.toggle("ungraded", Boolean(card) && current < gradedAt(part));
    }
    back.ariaDisabled = !card;
    next.ariaDisabled = current === cards.length - 1;
    status.value = card ? card.querySelector(".label").textContent : "Step with ← and →";
    progress.value = current + 1;
    centre(parts.filter((part) => part.matches(".lit.node")));
  }

  function centre(lit) {
    if (!lit.length) return;
    const frame = circuit.getBoundingClientRect();
    const boxes = lit.map((part) => part.getBoundingClientRect());
    const gate = boxes[lit.findIndex((part) => part.matches(".gate"))] ?? boxes[0];
    // The middle of all that is lit, or of the gate if that does not fit.
    const offset = (low, high) => {
      const from = Math.min(...boxes.map((box) => box[low]));
      const to = Math.max(...boxes.map((box) => box[high]));
      const fits = to - from <= 1.2 * (frame[high] - frame[low]);
      return ((fits ? from + to : gate[low] + gate[high]) - frame[low] - frame[high]) / 2;
    };
    circuit.scrollBy({ left: offset("left", "right"), top: offset("top", "bottom"), behavior });
  }

  function go(index) {
    show(index);
    const card = cards[current];
    if (!card) return;
    scrollBy({ top: card.getBoundingClientRect().top - stage.offsetHeight - 12, behavior });
  }

  back.addEventListener("click", () => go(current - 1));
  next.addEventListener("click", () => go(current + 1));
  cards.forEach((card, index) => card.addEventListener("click", () => show(index)));
  for (const part of parts) {
    // A click goes to the part's forward card, and another to its backward one.
    part.addEventListener("click", () => {
      const forward = madeAt(part);
      go(current === forward || (turn >= 0 && current >= turn) ? gradedAt(part) : forward);
    });
  }
  addEventListener("keydown", (event) => {
    const targets = { ArrowLeft: current - 1, ArrowRight: current + 1, Escape: OVERVIEW };
    if (current !== OVERVIEW) Object.assign(targets, { Home: 0, End: cards.length - 1 });
    if (!(event.key in targets) || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(targets[event.key]);
  });

  progress.max = cards.length;
  walk.classList.add("stepping");
  show(OVERVIEW);
}

document.querySelectorAll(".walk:has(.card)").forEach(startWalk);
