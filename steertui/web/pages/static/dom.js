export const find = (id) => document.getElementById(id);

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const fromTemplate = (id) => find(id).content.firstElementChild.cloneNode(true);

/** Make these the children of an element. Those that are there already stay, and so does a press or the focus. */
export function arrange(parent, children) {
  for (const old of [...parent.children]) if (!children.includes(old)) old.remove();
  const focused = document.activeElement;
  children.forEach((child, at) => parent.children[at] === child || parent.insertBefore(child, parent.children[at]));
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
}

/** Replace a reply's last blocks. The server made their HTML, and escaped all of the model's text in it. */
export function replaceBlocks(element, [kept, blocks]) {
  while (element.children.length > kept) element.lastElementChild.remove();
  element.insertAdjacentHTML("beforeend", blocks.join(""));
}

const scrolledTo = new WeakMap();

/** Change an element's content, and keep its end in sight unless the reader has scrolled up from it. */
export function keepingEnd(element, change) {
  const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
  const untouched = element.scrollTop >= (scrolledTo.get(element) ?? 0);
  change();
  if (!atEnd && !untouched) return;
  element.scrollTop = element.scrollHeight;
  scrolledTo.set(element, element.scrollTop);
}
