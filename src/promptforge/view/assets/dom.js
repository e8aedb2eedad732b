// Makes elements. A run's text reaches the page only as text nodes, never as markup.

// `name` is a tag with any classes and id, such as "p.faint" or "input#search". Children that are empty are left out.
export function element(name, ...children) {
  const [tag, ...marks] = name.split(/(?=[.#])/);
  const made = document.createElement(tag);
  for (const mark of marks) {
    if (mark[0] === "#") made.id = mark.slice(1);
    else made.classList.add(mark.slice(1));
  }
  made.append(...children.flat().filter(Boolean));
  return made;
}

export const having = (made, properties) => Object.assign(made, properties);

// Makes the children of `parent` like `wanted`, but keeps the nodes that are there. So the focus, the scroll positions
// and the selected text stay. A node stands for the next wanted one with its tag and its `data-key`.
export function patchChildren(parent, wanted) {
  const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const unused = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const nodes = wanted.map((made) => patched(unused.get(keyOf(made))?.pop(), made));
  for (const node of [...unused.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

// Gives `old`, changed to be like `made`; or `made`, if there is no `old`.
export function patched(old, made) {
  if (!old) return made;
  if (old instanceof Text) {
    if (made.data.startsWith(old.data)) old.appendData(made.data.slice(old.length));
    else old.data = made.data;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...made.getAttributeNames()])) {
    const value = made.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else if (name === "style") old.style.cssText = value; // the page's policy bars setting it as an attribute
    else old.setAttribute(name, value);
  }
  old.onclick = made.onclick;
  patchChildren(old, [...made.childNodes]);
  return old;
}

export function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

export function button(name, text, onclick) {
  return having(element(`button${name}`, text), { type: "button", onclick });
}

// `options` are pairs of a value and its text.
export function chooser(id, label, options, value, onchange) {
  const choices = options.map(([own, text]) => having(element("option", text), { value: own }));
  const made = having(element(`select#${id}`, choices), { ariaLabel: label, value });
  return having(made, { onchange: () => onchange(made.value) });
}

// `onchange` is called when the typing pauses.
export function searchBox(label, value, onchange) {
  const made = having(element("input#search"), { type: "search", placeholder: label, ariaLabel: label, dir: "auto", value });
  let timer;
  made.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => made.isConnected && onchange(made.value.trim()), made.value ? 200 : 0);
  };
  return made;
}

export const statusBadge = (status) => element(`span.status.is-${status}`, status);

export function showAlert(text) {
  document.getElementById("alert").textContent = text;
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

window.addEventListener("unhandledrejection", (event) => {
  showAlert(event.reason.message);
  if (event.reason.isExpected) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
