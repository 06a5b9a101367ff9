// Asks for the run's state once a second, and shows it. Words from the run are only ever text.

import { layoutOf, panelsOf } from "./panels.js";

const EVERY_MS = 1000;
const PLOTLY = { responsive: true, displaylogo: false, modeBarButtons: [["resetScale2d"]] };
const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");
const sections = new Map();
let shownTag = "";
let wake = () => {};

function element(tag, content, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[content].flat());
  return made;
}

const row = (cells) => element("tr", cells.map((cell) => element("td", cell)));

// Only on a change, so that text can be selected while the run goes on.
function fill(id, content, make) {
  const holder = byId(id), text = JSON.stringify(content);
  if (holder.shown !== text) holder.replaceChildren(...content.map(make));
  holder.shown = text;
}

function showHead(state) {
  const status = state.share_read < 1 ? `reading, ${Math.floor(100 * state.share_read)}%` : state.status;
  document.title = `${state.title}: ${status}`;
  byId("title").textContent = state.title;
  byId("subtitle").textContent = state.subtitle;
  Object.assign(byId("status"), { textContent: status, className: state.status });
  byId("rounds").textContent = `round ${counted(state.round)} of ${counted(state.rounds ?? "?")}`;
  byId("progress").value = state.round / state.rounds || 0;
  byId("banded").hidden = !Object.values(state.curves).some((drawn) => drawn.low);
  fill("errors", state.errors, (text) => element("p", text, "error"));
  fill("warnings", state.warnings, (text) => element("p", text, "warning"));
  fill("tiles", state.tiles, ([name, value]) => element("div", [element("dt", name), element("dd", value)]));
}

function showTables(state) {
  const fixed = (value, digits) => value?.toFixed(digits) ?? "–";
  fill("devices", state.devices, (one, device) => row([
    device, fixed(one.level_db, 1), fixed(one.phase_deg, 1), fixed(one.frequency_hz, 1),
    fixed(one.weights, 3), one.absent ? "left out" : one.weights === 0 ? "silent" : "",
  ]));
  const more = state.all_notes > state.notes.length;
  byId("noted").textContent = more ? `The latest ${state.notes.length} of ${counted(state.all_notes)}.`
    : state.all_notes ? "" : "There have been none.";
  fill("notes", state.notes, ([round, text]) => row([`round ${counted(round)}`, text]));
}

function showChoice({ devices, devices_at_once: size }) {
  const firsts = devices.map((_, device) => device).filter((device) => device % size === 0);
  byId("choice").hidden = firsts.length < 2;
  fill("group", firsts, (first) => new Option(`devices ${first} to ${Math.min(first + size, devices.length) - 1}`, first));
}

async function showPanels(state, revision) {
  const panels = panelsOf(state);
  for (const [key, section] of sections) {
    if (!panels.some((panel) => panel.key === key)) {
      Plotly.purge(section.querySelector(".plot"));
      section.remove();
      sections.delete(key);
    }
  }
  for (const [order, panel] of panels.entries()) {
    if (!sections.has(panel.key)) {
      sections.set(panel.key, byId("panels").appendChild(byId("panel").content.firstElementChild.cloneNode(true)));
    }
    const section = sections.get(panel.key), [heading, caption, plot] = section.children;
    const drawn = panel.traces.length > 0;
    section.dataset.panel = panel.key;
    section.style.order = drawn ? order : panels.length + order;
    heading.textContent = panel.heading;
    caption.textContent = (drawn ? panel.caption : panel.lacking) ?? "";
    plot.hidden = !drawn;
    if (drawn) await Plotly.react(plot, panel.traces, layoutOf(panel, state, revision), PLOTLY);
  }
}

function showTrouble(text) {
  Object.assign(byId("trouble"), { textContent: text, hidden: !text });
  if (text) {
    Object.assign(byId("status"), { textContent: "unknown", className: "" });
    shownTag = "";
  }
}

// Returns whether there is more to read at once.
async function refresh() {
  const query = new URLSearchParams({ rounds: byId("span").value, device: byId("group").value || 0 });
  const reply = await fetch(`state?${query}`, { headers: { "If-None-Match": shownTag } }).catch(() => null);
  if (reply?.status === 304) return false;
  const state = reply?.ok ? await reply.json() : { unreadable: "`testbed watch` does not answer, so this page is out of date." };
  showTrouble(state.unreadable ?? "");
  if (state.unreadable) return false;
  showHead(state);
  showTables(state);
  showChoice(state);
  await showPanels(state, String(query));
  shownTag = reply.headers.get("ETag");
  document.body.dataset.round = state.round;
  return state.share_read < 1;
}

for (const id of ["span", "group"]) byId(id).addEventListener("change", () => wake());
document.addEventListener("visibilitychange", () => wake());
for (;;) {
  const more = !document.hidden && await refresh().catch((error) => showTrouble(`This run cannot be shown: ${error}`));
  await new Promise((resolve) => setTimeout(wake = resolve, more ? 0 : EVERY_MS));
}
