// Keys: j and k move between rows, / goes to the filters, and Ctrl+Enter sends what is typed.

function move(by) {
  const rows = [...document.querySelectorAll(document.querySelector(".slim") ? ".slim [data-row]" : "[data-row]")];
  const from = rows.includes(document.activeElement) ? document.activeElement : rows.find((row) => row.ariaCurrent);
  const next = rows[from ? rows.indexOf(from) + by : 0];
  next?.focus();
  if (next?.closest(".slim")) next.click();
}

const keys = {
  j: () => move(1),
  k: () => move(-1),
  "/": () => document.querySelector(".filters input[type=text], textarea")?.focus(),
};

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("input, select, textarea");
  const isChord = event.ctrlKey || event.metaKey;
  if (field && isChord && event.key === "Enter") field.form.requestSubmit(field.form.querySelector("[data-default]") ?? field.form.querySelector("button"));
  else if (field && event.key === "Escape") field.blur();
  else if (!field && !isChord && !event.altKey && Object.hasOwn(keys, event.key)) keys[event.key]();
  else return;
  event.preventDefault();
});
