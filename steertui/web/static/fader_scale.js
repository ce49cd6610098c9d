// What a fader looks like on the desk and on the stage alike.
const OVERHANG = 1.3;
const LIMIT = 100;

/** Give the ends of a fader's track. Both are whole steps from 0, so that it can land on that. */
export function ends({ scale, step }) {
  const reach = (end) => Number(Math.min(LIMIT, Math.ceil((Math.abs(end) * OVERHANG) / step) * step).toFixed(4));
  return [-reach(scale[0]), reach(scale[1])];
}

/** Give an element a fader's colour and poles, and where on its track these values lie, as shares from 0 to 1. */
export function draw(element, fader, values) {
  const [min, max] = ends(fader);
  for (const [name, value] of Object.entries(values))
    element.style.setProperty(`--${name}`, Math.max(0, Math.min(1, (value - min) / (max - min))));
  element.style.setProperty("--colour", fader.colour);
  element.querySelector("b").textContent = fader.name;
  element.querySelector(".low").textContent = fader.poles?.[0] ?? "";
  element.querySelector(".high").textContent = fader.poles?.[1] ?? "";
}

export const signed = (value) => `${value > 0 ? "+" : ""}${Number(value.toPrecision(4))}`;
