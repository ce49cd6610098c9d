// The desk's faders. The server's word moves one, except while a hand's own move is on its way there.
import { arrange, find, fromTemplate, make } from "./dom.js";
import { draw } from "./fader_scale.js";

/** How far a finger goes sideways before it drags a fader. Until then it may be scrolling the page. */
const DRAG_PIXELS = 10;
const modes = {};

const signed = (value) => `${value > 0 ? "+" : ""}${Number(value.toPrecision(4))}`;

/** Put the server's modes in the menu that each fader gets, and explain them. */
export function showModes(listed) {
  const [menu, legend] = [find("fader").content.querySelector("select"), find("modes")];
  for (const element of [menu, legend]) element.replaceChildren();
  for (const [name, title, explanation, takesStrength, adds] of listed) {
    modes[name] = { takesStrength, adds };
    menu.append(new Option(title, name));
    legend.append(make("b", { textContent: name }), `: ${explanation}. `);
  }
}

export class Faders {
  #rows = new Map();
  #latest = [];
  #moved;

  /** `moved` is called with a fader's name and its new setting. The server keeps its rule, unless that is null. */
  constructor(moved) {
    this.#moved = moved;
  }

  show(faders) {
    this.#latest = faders;
    this.#rows = new Map(faders.map(({ name }) => [name, this.#rows.get(name) ?? new Row(name, this.#moved)]));
    for (const fader of faders) this.#rows.get(fader.name).show(fader);
    arrange(find("faders"), [...this.#rows.values()].map((row) => row.element));
  }

  /** Show the server's settings again, wherever a hand left the faders. */
  settle() {
    for (const row of this.#rows.values()) row.touched = false;
    this.show(this.#latest);
  }
}

class Row {
  element = fromTemplate("fader");
  touched = false;
  #slider = this.element.querySelector("input");
  #mode = this.element.querySelector("select");
  #zero = this.element.querySelector(".zero");
  #rule = this.element.querySelector(".rule");
  #fader;
  #setting;
  #value;
  #moved;

  constructor(name, moved) {
    this.#moved = moved;
    this.#slider.ariaLabel = name;
    this.#mode.ariaLabel = `Mode of ${name}`;
    this.#zero.ariaLabel = `Zero ${name}`;
    this.#rule.ariaLabel = this.#rule.title = `Remove the rule of ${name}`;
    this.#rule.onclick = () => this.#set({ ...this.#setting, rule: null });
    this.#slider.oninput = () => this.#moveNear(this.#slider.valueAsNumber);
    this.#mode.onchange = () => this.#set({ value: this.#setting.value, on: true, mode: this.#mode.value });
    this.#zero.onclick = () => this.#set({ value: 0, on: true, mode: "add" });
    this.element.onkeydown = (event) => this.#press(event);
    // Safari gives the focus to neither a slider nor a button that is clicked.
    this.element.onclick = (event) => event.target.closest("select") || this.#focus();
    this.#listenToPointer(this.element.querySelector(".track"));
  }

  show(fader) {
    if (this.touched) return;
    this.#fader = fader;
    Object.assign(this.#slider, { min: fader.ends[0], max: fader.ends[1] });
    draw(this.element, fader, { zero: 0, low: fader.range[0], high: fader.range[1] });
    this.element.querySelector(".status").textContent = fader.status;
    Object.assign(this.#rule, { textContent: `${fader.rule} ×`, hidden: !fader.rule });
    this.#place(fader.setting);
  }

  #place(setting) {
    const { value, on, mode } = (this.#setting = setting);
    const { takesStrength, adds } = modes[mode];
    this.#slider.value = this.#value = takesStrength ? value : 0;
    this.#mode.value = mode;
    this.element.querySelector("output").value = !on ? "muted" : takesStrength ? signed(value) : "";
    this.element.classList.toggle("active", on && (value !== 0 || !adds));
  }

  #set(setting) {
    if (this.#slider.matches(":disabled")) return;
    this.touched = true;
    this.#place(setting);
    this.#moved(this.#fader.name, setting);
  }

  #moveNear(wanted) {
    const value = this.#fader.marks.reduce((a, b) => (Math.abs(b - wanted) < Math.abs(a - wanted) ? b : a));
    this.#set({ value, on: true, mode: this.#fader.moving[this.#setting.mode] });
  }

  #focus() {
    this.#slider.focus({ preventScroll: true });
  }

  /** The keys act on this fader whichever of its controls has the focus. A menu would take the arrows for itself. */
  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const neighbour = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
    const sign = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (neighbour) this.element[neighbour]?.querySelector("input").focus();
    else if (sign) this.#step(sign);
    else if (event.key === "0") this.#zero.click();
    else return;
    event.preventDefault();
  }

  /** Go to the next mark from the fader's real value, which may lie past the end of the track. */
  #step(sign) {
    const ahead = this.#fader.marks.filter((mark) => sign * mark > sign * this.#value);
    if (ahead.length) this.#moveNear(ahead.at(sign > 0 ? 0 : -1));
  }

  /** A browser's own slider jumps to any finger that lands on it. So the track takes the pointer instead. */
  #listenToPointer(track) {
    let [start, dragging] = [null, false];
    const moveTo = ({ clientX }) => {
      const [{ left, width }, [min, max]] = [this.#slider.getBoundingClientRect(), this.#fader.ends];
      const thumb = parseFloat(getComputedStyle(this.#slider).fontSize);
      const along = Math.max(0, Math.min(1, (clientX - left - thumb / 2) / (width - thumb)));
      this.#moveNear(min + along * (max - min));
      this.#focus();
    };
    track.onpointerdown = (event) => {
      if (event.button) return;
      [start, dragging] = [event, event.pointerType === "mouse"];
      track.setPointerCapture(event.pointerId);
      if (dragging) moveTo(event);
    };
    track.onpointermove = (event) => {
      if (event.pointerId !== start?.pointerId) return;
      const [across, down] = [Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)];
      dragging ||= across > Math.max(DRAG_PIXELS, 2 * down);
      if (dragging) moveTo(event);
    };
    track.onlostpointercapture = () => (start = null);
    track.onmousedown = (event) => event.preventDefault(); // It would take the focus from the slider.
    track.onclick = (event) => dragging || !event.detail || moveTo(event); // A tap, which a scroll never ends in.
  }
}
