// Sends each photograph to the app, and puts the card that comes back in its place on the page.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const intake = one("#intake");

let queue = Promise.resolve(); // One at a time, so that a large folder takes little memory.
let waiting = 0;
let clearing = new AbortController();

function add(files) {
  if (!files.length || !intake.reportValidity()) return;
  const details = Object.fromEntries(new FormData(intake));
  intake.reset(); // or one patient's age would go with the next patient's pictures
  const { signal } = clearing;
  const isFirst = !waiting && !one("article");
  if (!waiting) for (const card of all(".latest")) card.classList.remove("latest");
  waiting += files.length;
  for (const [name, file] of files) {
    queue = queue.then(async () => {
      const card = await cardFor(name, file, details, signal);
      waiting -= 1;
      if (!signal.aborted) place(card, !isFirst);
      recount();
      if (!waiting) one(".latest")?.scrollIntoView({ block: "nearest" });
    });
  }
  recount();
}

async function cardFor(name, file, details, signal) {
  if (file?.size > Number(intake.dataset.mostBytes)) return unread(name, intake.dataset.tooLarge);
  const body = await file?.arrayBuffer().catch(() => null);
  if (!body) return unread(name, "the browser could not open it");
  try {
    const query = new URLSearchParams({ name, ...details });
    const response = await fetch(`card?${query}`, { method: "POST", body, signal });
    const text = await response.text();
    if (!response.ok) return unread(name, text);
    const holder = document.createElement("template");
    holder.innerHTML = text;
    const card = holder.content.firstElementChild;
    card.dataset.file = `${new Uint32Array(await crypto.subtle.digest("SHA-256", body))} ${name}`;
    return card;
  } catch {
    return unread(name, "the app has stopped; start it again, and open its new address");
  }
}

function unread(name, reason) {
  const card = one("#unread-card").content.firstElementChild.cloneNode(true);
  card.querySelector(".name").textContent = name;
  card.querySelector(".reason").textContent = reason;
  return card;
}

function place(card, isAmongEarlier) {
  const group = one(`#${card.dataset.group} .cards`);
  const urgency = (each) => Number(each.dataset.urgency);
  // The same file again, perhaps with corrected details, must not be counted twice.
  const { file } = card.dataset;
  if (file) all("article").find((each) => each.dataset.file === file)?.remove();
  card.classList.toggle("latest", isAmongEarlier);
  group.insertBefore(card, [...group.children].find((each) => urgency(each) < urgency(card)));
}

function recount() {
  const countIn = (kind) => all(`article.${kind}`).length;
  const pictures = (count) => `${count} picture${count === 1 ? "" : "s"}`;
  for (const each of all("[data-count]")) each.textContent = countIn(each.dataset.count);
  for (const each of all("[data-for]")) each.hidden = !countIn(each.dataset.for);
  one("#total").textContent = pictures(countIn("card"));
  one("#progress").textContent = waiting ? `Looking at ${pictures(waiting)}…` : "";
}

// Each file in or below a dropped entry, with its path. What cannot be opened comes with no file.
async function filesIn(entry) {
  const name = entry.fullPath.slice(1);
  try {
    if (entry.isFile) return [[name, await new Promise((...ends) => entry.file(...ends))]];
    const reader = entry.createReader();
    const found = [];
    for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
      for (const each of some) if (!each.name.startsWith(".")) found.push(...(await filesIn(each)));
    }
    return found;
  } catch {
    return [[name, null]];
  }
}

const named = (files) => [...files].map((file) => [file.name, file]);

intake.onsubmit = (event) => event.preventDefault();
one("#choose").onclick = () => intake.reportValidity() && one("#files").click();
one("#files").onchange = ({ target }) => {
  const files = named(target.files);
  target.value = ""; // so that the same file can be chosen again
  add(files);
};
one("#print").onclick = () => print();
one("#clear").onclick = () => {
  clearing.abort();
  clearing = new AbortController();
  intake.reset();
  for (const card of all("article")) card.remove();
  recount();
};
document.onpaste = ({ clipboardData }) => add(named(clipboardData.files));
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = async (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const found = dropped.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : named([item.getAsFile()]);
  });
  add((await Promise.all(found)).flat());
};
