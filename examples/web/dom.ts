export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

/** Strings become text, so a model's names are never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  ...children: (Node | string)[]
) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

export function bar(share: number): HTMLElement {
  const made = element("div");
  made.className = "bar";
  made.style.setProperty("--share", String(share));
  return made;
}

export function duration(milliseconds: number): string {
  return milliseconds < 1
    ? `${(1e3 * milliseconds).toFixed(0)} µs`
    : `${Number(milliseconds.toPrecision(3))} ms`;
}
