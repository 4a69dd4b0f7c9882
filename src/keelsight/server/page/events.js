// The list of recent events. A rule's beginning and its end share a row.

import { call, linesOf } from "./api.js";
import { $, clockTime, element, sleep } from "./dom.js";

const MOST_ROWS = 200;
const SILENCE_MS = 15_000; // the server sends a sign of life every 5 s

const openRows = new Map();
let speaker;
let quietUntil = 0;

export function who(event) {
  const other = event.other_track === undefined ? "" : ` and ${event.other_class} #${event.other_track}`;
  return `${event.class} #${event.track}${other}`;
}

function sound() {
  if (!$("sound").checked) return;
  speaker ??= new AudioContext();
  if (speaker.currentTime < quietUntil) return;
  quietUntil = speaker.currentTime + 1.5;
  for (const delay of [0, 0.3, 0.6]) {
    const tone = new OscillatorNode(speaker, { frequency: 880 });
    tone.connect(new GainNode(speaker, { gain: 0.3 })).connect(speaker.destination);
    tone.start(speaker.currentTime + delay);
    tone.stop(speaker.currentTime + delay + 0.18);
  }
}

function addRow(className, utc, title, detail) {
  const words = element("div", {}, element("b", {}, title), element("small", {}, detail));
  const row = element("li", { className }, element("time", { title: utc }, clockTime(utc)), words);
  $("events").prepend(row);
  if ($("events").children.length > MOST_ROWS) $("events").querySelector(":nth-last-child(1 of li:not(.open))")?.remove();
  return row;
}

function closeRow(key, className, words) {
  const row = openRows.get(key);
  row.className = className;
  row.lastChild.append(element("small", {}, words));
  openRows.delete(key);
}

function note(event) {
  const camera = `Camera ${event.camera}`;
  if (event.type === "camera" && event.reason === "connecting") {
    // The server has started, and knows nothing of the events of an earlier run.
    const unfinished = [...openRows.keys()].filter((key) => key.startsWith(`${event.camera}/`));
    for (const key of unfinished) closeRow(key, "lost", "The server was restarted. Not an all-clear.");
  } else if (event.type === "camera") {
    addRow(event.state, event.utc, `${camera} ${event.state}`, event.reason);
    if (event.state !== "online") sound();
  } else {
    const key = `${event.camera}/${event.id}`;
    if (!openRows.has(key)) {
      const apart = event.distance_m === undefined ? "" : `, ${event.distance_m.toFixed(1)} m apart`;
      openRows.set(key, addRow("open", event.utc, event.rule, `${camera} · ${who(event)}${apart}`));
    }
    if (event.state === "begin") return sound();
    const end = `${clockTime(event.utc)}, after ${Math.round(event.time - event.since)} s`;
    closeRow(key, event.reason, event.reason === "lost" ? `Lost at ${end}. Not an all-clear.` : `Cleared at ${end}`);
  }
}

export async function followEvents() {
  $("sound").onchange = sound;
  let [after, connected] = ["0", false];
  for (;;) {
    const line = new AbortController();
    let watchdog = setTimeout(() => line.abort(), SILENCE_MS);
    try {
      for await (const text of linesOf(await call(`v1/events?after=${after}`, { signal: line.signal }))) {
        connected = true;
        clearTimeout(watchdog);
        watchdog = setTimeout(() => line.abort(), SILENCE_MS);
        if (text.startsWith("id: ")) after = text.slice(4);
        if (text.startsWith("data: ")) note(JSON.parse(text.slice(6)));
      }
    } catch {
      // A line that breaks is treated like one that ends.
    }
    if (connected) {
      addRow("offline", new Date().toISOString(), "Contact with the server lost");
      sound();
    }
    connected = false;
    await sleep(1);
  }
}
