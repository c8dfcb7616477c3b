"use strict";

// A figure's values, by pointer, touch and arrow keys.
for (const figure of document.querySelectorAll("figure")) {
  const drawing = figure.querySelector(".drawing"), reading = figure.querySelector(".reading");
  const box = element => element.getBoundingClientRect();
  const targets = () => [...drawing.querySelectorAll(".hover")].filter(target => box(target).width);
  let current;

  // A title would show a second copy under the pointer.
  for (const title of drawing.querySelectorAll(".hover title")) {
    title.parentNode.dataset.text = title.textContent;
    title.remove();
  }

  const show = target => {
    if (target === current) return;
    current?.classList.remove("current");
    current = target;
    reading.textContent = target?.dataset.text ?? "";
    if (!target) return;
    target.classList.add("current");
    const at = box(target), frame = box(figure), size = box(reading);
    const right = at.right - frame.left + 6, left = at.left - frame.left - size.width - 6;
    const hasRoomRight = right + size.width <= frame.width, isBeside = hasRoomRight || left >= 0;
    const centred = (frame.width - size.width) / 2;
    reading.style.left = `${hasRoomRight ? right : isBeside ? left : centred}px`;
    reading.style.top = `${(isBeside ? at.top : at.bottom + 6) - frame.top}px`;
  };

  // The nearest target counts, since a finger is wider than a point.
  const showNearest = ({ clientX: x, clientY: y }) => {
    const gap = target => {
      const at = box(target);
      const outside = Math.hypot(Math.max(at.left - x, 0, x - at.right), Math.max(at.top - y, 0, y - at.bottom));
      return outside + Math.hypot(at.left + at.width / 2 - x, at.top + at.height / 2 - y) / 1000;
    };
    const near = targets().filter(target => gap(target) < 20);
    show(near.sort((a, b) => gap(a) - gap(b))[0]);
  };

  drawing.addEventListener("pointerdown", showNearest);
  drawing.addEventListener("pointermove", showNearest);
  drawing.addEventListener("pointerleave", event => event.pointerType === "mouse" && show());
  drawing.addEventListener("blur", () => show());
  drawing.addEventListener("keydown", event => {
    const all = targets(), place = all.indexOf(current);
    const places = { ArrowRight: (place + 1) % all.length, ArrowLeft: Math.max(place, 0) - 1, Escape: all.length };
    if (!(event.key in places)) return;
    event.preventDefault();
    show(all.at(places[event.key]));
    if (current) reading.scrollIntoView({ block: "nearest" });
  });
}

// The paired difference between the two models that the reader chooses.
for (const form of document.querySelectorAll(".pairs")) {
  const { first, second, panel, leads } = form.elements;
  const records = JSON.parse(form.dataset.records).flatMap(([panel, what, a, b, lead, low, high]) => [
    { panel, what, a, b, lead, low, high },
    { panel, what, a: b, b: a, lead: -lead, low: high && -high, high: low && -low },
  ]);
  const offer = (select, names) => select.append(...[...new Set(names)].map(name => new Option(name, name)));
  const signed = points => (points <= -0.05 ? "-" : "+") + Math.abs(points).toFixed(1);

  const sentence = ({ what, a, b, lead, low, high }) => {
    if (low === null) return `${what}: ${signed(lead)} points, which is no verdict.`;
    const verdict = low > 0 ? `${a} is better` : high < 0 ? `${b} is better` : "they are tied";
    return `${what}: ${signed(lead)} points [${signed(low)},\xa0${signed(high)}], so ${verdict}.`;
  };
  const update = () => {
    const chosen = records.filter(each => each.panel === panel.value && each.a === first.value && each.b === second.value);
    leads.value = chosen.map(sentence).join("\n") || "These two are not compared here. Choose another model or graph.";
  };

  offer(first, records.map(each => each.a));
  offer(second, records.map(each => each.a));
  offer(panel, records.map(each => each.panel));
  second.value = records[0].b;
  form.addEventListener("change", update);
  addEventListener("pageshow", () => setTimeout(update)); // on Back, a browser may restore the menus without an event
  update();
}

// A link to something that is folded away opens it.
const unfold = () => {
  let element = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  for (; (element = element?.closest("details")); element = element.parentNode) element.open = true;
  document.querySelector(":target")?.scrollIntoView();
};
addEventListener("hashchange", unfold);
unfold();
