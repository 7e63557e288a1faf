// Builds the page's elements. Strings always become text nodes, so a name can never be markup.

export const byId = (id) => document.getElementById(id);

// `kind` is a tag with any classes, as in "p.hint".
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children);
  return element;
}

export function table(kind, headings, rows) {
  const row = (tag, cells) => make("tr", ...cells.map((cell) => make(tag, cell)));
  const head = headings.length ? [make("thead", row("th", headings))] : [];
  return make(`table.${kind}`, ...head, make("tbody", ...rows.map((cells) => row("td", cells))));
}

// `tone` is good, bad, warning or plain.
export const verdict = (tone, title, ...detail) =>
  make(`div.verdict.${tone}`, make("strong", title), make("span", ...detail));

export const picture = (src, alt) => Object.assign(make("img"), { src, alt });

// Isolated, so that a right-to-left name can't reorder the text around it.
export const nameOf = (person) => make("bdi", person);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function button(kind, text, label, onclick) {
  return Object.assign(make(`button.${kind}`, text), { type: "button", ariaLabel: label, onclick });
}

// Resolves to whether the user agreed. `title` and `detail` are lists of text and elements.
export function confirmed(title, detail, action) {
  const dialog = byId("question");
  dialog.querySelector("h2").replaceChildren(...title);
  dialog.querySelector(".detail").replaceChildren(...detail);
  dialog.querySelector(".danger").textContent = action;
  dialog.returnValue = "";
  dialog.showModal();
  const field = dialog.querySelector(".detail input");
  (field ?? byId("cancel")).focus();
  field?.select();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}

byId("cancel")?.addEventListener("click", () => byId("question").close());
