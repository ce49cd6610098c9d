// What a fader looks like on the desk and on the stage alike.

/** Paint an element with a fader's colour and poles, and with where on its track these values lie, from 0 to 1. */
export function draw(element, fader, values) {
  const [min, max] = fader.ends;
  for (const [name, value] of Object.entries(values))
    element.style.setProperty(`--${name}`, Math.max(0, Math.min(1, (value - min) / (max - min))));
  element.style.setProperty("--colour", fader.colour);
  element.querySelector("b").textContent = fader.name;
  element.querySelector(".low").textContent = fader.poles?.[0] ?? "";
  element.querySelector(".high").textContent = fader.poles?.[1] ?? "";
}
