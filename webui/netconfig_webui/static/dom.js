// Builds elements. A string always becomes text, and never markup.

export const byId = (id) => document.getElementById(id);

// `name` may carry classes, as in "p.notice.bad". A plain object among the children sets attributes and handlers.
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat()) {
    if (child?.constructor === Object) {
      for (const [key, value] of Object.entries(child)) {
        if (typeof value === "function") made[key] = value;
        else if (value !== false) made.setAttribute(key, value);
      }
    } else if (![null, undefined, false, ""].includes(child)) made.append(child);
  }
  return made;
}

// Changes only what differs, so that focus, selection and scrolling survive each refresh.
export function show(parent, ...wanted) {
  const fresh = wanted.flat().filter(Boolean);
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!isSameKind(old, node)) old.replaceWith(node);
    else if (node.nodeType === Node.TEXT_NODE) old.data !== node.data && (old.data = node.data);
    else {
      for (const name of old.getAttributeNames()) node.hasAttribute(name) || name === "open" || old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.getAttribute(name) !== value && old.setAttribute(name, value);
      old.onclick = node.onclick;
      show(old, [...node.childNodes]);
    }
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
}

// A row that now stands for something else must not keep the focus.
const isSameKind = (old, node) => old.nodeName === node.nodeName && old.dataset?.key === node.dataset?.key;

export const button = (name, label, onclick, more = {}) => element(`button${name}`, { type: "button", onclick, ...more }, label);
// Tells a screen reader which row a button belongs to.
export const about = (subject) => ({ "aria-description": subject });
export const pill = (tone, text) => element(`span.pill.${tone}`, text);
export const empty = (text) => element("p.empty", text);

// `columns` maps each heading to a function of an item.
export function table(items, key, columns, whenEmpty) {
  if (!items.length) return empty(whenEmpty);
  const head = element("tr", Object.keys(columns).map((heading) => element("th", { scope: "col" }, heading)));
  // On a phone there is no row of headings, so each cell has its own.
  const cells = (item) => Object.entries(columns).map(([heading, cell]) => element("td", { "data-label": heading }, element("div", cell(item))));
  const row = (item) => element("tr", { "data-key": key(item) }, cells(item));
  return element("div.scroller", { tabindex: 0 }, element("table", element("thead", head), element("tbody", items.map(row))));
}

export function tile(label, value, detail, { tone, used } = {}) {
  const meter = used !== undefined && element("progress", { value: Math.min(1, used || 0), "aria-label": label });
  return element(`div.card.tile${tone ? `.${tone}` : ""}`, element("span", label), element("strong", value), element("span", detail), meter);
}

export function figures(pairs) {
  return element("dl.figures", Object.entries(pairs).map(([name, value]) => element("div", element("dt", name), element("dd", value))));
}

let toastTimer;
export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), 6000);
}
