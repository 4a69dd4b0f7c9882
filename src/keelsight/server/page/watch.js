// The cameras. Whatever goes wrong, an old picture must never pass for a live one.

import { Refusal, call, callJson, jpegOf } from "./api.js";
import { $, clockTime, counted, element, setText, sleep } from "./dom.js";
import { followEvents, who } from "./events.js";
import { ALARM, Painter, ZONE, measurements } from "./painter.js";

const FRAME_S = 0.1;
const UNSEEN_FRAME_S = 0.5;
const STALE_S = 2.5;
const TRAIL_POINTS = 30;

const now = () => performance.now() / 1000;

class Tile {
  constructor(view, model, edit, several) {
    Object.assign(this, { view, model, edit, heard: now(), trails: new Map() });
    this.name = `Camera ${view.camera}`;
    this.path = `v1/cameras/${view.camera}`;
    this.canvas = element("canvas", { width: 1280, height: 720, role: "img", ariaLabel: this.name });
    this.source = element("span", { className: "source soft" });
    this.state = element("span", { className: "state" });
    this.facts = element("span", { className: "facts soft" });
    this.notice = ["strong", "span", "span"].map((tag) => element(tag));
    this.editButton = element("button", { className: "plain", onclick: () => this.openEditor() }, "Edit scene");
    const enlarge = element("button", { className: "plain" }, "Enlarge");
    enlarge.onclick = () => (enlarge.textContent = this.node.classList.toggle("enlarged") ? "Show all" : "Enlarge");
    this.node = element(
      "article",
      { className: "camera card flush" },
      element("div", { className: "bar" }, element("h2", {}, this.name), this.source, this.state),
      element("div", { className: "stage" }, this.canvas, element("div", { className: "notice" }, ...this.notice)),
      element("div", { className: "bar" }, this.facts, several && enlarge, this.editButton),
    );
  }

  async follow(onNews) {
    for (;;) {
      const began = (this.waiting = now());
      const seen = !document.hidden && this.node.offsetParent !== null;
      const side = Math.min(Math.ceil((this.canvas.clientWidth * devicePixelRatio) / 160) * 160, 1920);
      try {
        const view = await callJson(`${this.path}?picture=${seen ? side : 0}`, { signal: AbortSignal.timeout(8000) });
        if (view.picture) this.paint(await createImageBitmap(jpegOf(view.picture)), view);
        else this.wipe();
        Object.assign(this, { view, heard: now(), failure: null });
      } catch (error) {
        this.failure = error instanceof Refusal ? error.message : "the server does not answer";
      }
      this.waiting = false;
      onNews();
      await sleep((seen && !this.failure ? FRAME_S : UNSEEN_FRAME_S) - (now() - began));
    }
  }

  /** What the officer must know about this camera, if anything. */
  get trouble() {
    const { state, reason, since, age_s: age } = this.view;
    // A hidden tab's timers are slowed, so only an unanswered request counts as silence.
    if (this.failure || (this.waiting && now() - this.waiting > STALE_S)) {
      const last = Date.now() - (now() - this.heard) * 1000;
      return { kind: "offline", word: "NO CONTACT", reason: this.failure ?? "the server does not answer", since: last };
    }
    if (state !== "online") return { kind: state, word: state.toUpperCase(), reason, since };
    if (age > STALE_S) {
      return { kind: "degraded", word: "NOT LIVE", reason: "no new picture", since: Date.now() - age * 1000 };
    }
    return null;
  }

  show() {
    const { trouble, view } = this;
    const blind = trouble?.kind === "offline";
    const alarm = view.active.length > 0;
    for (const kind of ["offline", "degraded"]) this.node.classList.toggle(kind, trouble?.kind === kind);
    this.node.classList.toggle("alarm", alarm && !trouble);
    setText(this.source, view.source);
    setText(this.state, trouble?.word ?? (alarm ? "ALARM" : "LIVE"));
    const advice = blind ? "This view is not being watched." : "Do not rely on this view.";
    const words = trouble
      ? [trouble.word, `${trouble.reason}, since ${clockTime(trouble.since)} UTC`, advice]
      : ["", "", ""];
    this.notice.forEach((node, line) => setText(node, words[line]));
    const found = view.result?.detections;
    const rules = view.scene?.rules.length ? counted(view.scene.rules.length, "rule") : "no rules, so no alarms";
    setText(this.facts, blind ? "No picture" : `${found ? counted(found.length, "object") : "Cannot see"} · ${rules}`);
    this.editButton.disabled = blind;
  }

  wipe() {
    this.canvas.getContext("2d").reset();
    this.trails.clear();
  }

  paint(picture, { result, scene, active }) {
    const size = [result.width, result.height];
    const painter = new Painter(this.canvas, picture, size);
    picture.close();
    for (const [name, corners] of Object.entries(scene?.zones ?? {})) {
      const scaled = corners.map((corner) => corner.map((value, axis) => (value * size[axis]) / scene.picture[axis]));
      painter.zone(name, scaled, active.some((event) => event.zone === name) ? ALARM : ZONE);
    }
    const alarmed = new Set(active.flatMap((event) => [event.track, event.other_track]));
    const found = (result.detections ?? []).toSorted((a, b) => alarmed.has(b.track) - alarmed.has(a.track));
    const colourOf = (each) => (alarmed.has(each.track) ? ALARM : (this.model.byName.get(each.class)?.colour ?? ZONE));
    this.trails = new Map(
      found.map(({ track, box }) => {
        const trail = [...(this.trails.get(track) ?? []), [(box[0] + box[2]) / 2, box[3]]];
        return [track, trail.slice(-TRAIL_POINTS)];
      }),
    );
    for (const each of found) painter.line(this.trails.get(each.track), colourOf(each), { width: 1.5 });
    for (const event of active) {
      const ends = [event.track, event.other_track].map((track) => this.trails.get(track)?.at(-1));
      if (ends.every(Boolean)) painter.line(ends, ALARM, { width: 3, dash: [4, 4] });
    }
    painter.detections(found, colourOf, (each) => [`${each.class} #${each.track}`, ...measurements(each)].join(" · "));
  }

  async openEditor() {
    const view = await callJson(`${this.path}?picture=1920`);
    if (!view.picture) return;
    const text = view.scene && (await (await call(`${this.path}/scene`)).blob());
    const size = [view.result.width, view.result.height];
    this.edit({ name: this.name, stem: `camera-${view.camera}`, path: this.path, jpeg: jpegOf(view.picture), size, text });
  }
}

function headlines(tiles) {
  const lost = tiles.filter((tile) => tile.trouble?.word === "NO CONTACT");
  if (lost.length === tiles.length) return [["offline", "NO CONTACT with the server: nothing here is live"]];
  const lines = [];
  const open = tiles.flatMap((tile) => tile.view.active);
  if (open.length) {
    const more = open.length > 1 ? `, and ${open.length - 1} more` : "";
    const newest = open.reduce((a, b) => (b.utc > a.utc ? b : a));
    lines.push(["alarm", `ALARM on camera ${newest.camera}: ${newest.rule} (${who(newest)})${more}`]);
  }
  for (const { name, trouble } of tiles) if (trouble) lines.push([trouble.kind, `${name} ${trouble.word}`]);
  if (lines.length) return lines;
  const ruled = tiles.some((tile) => tile.view.scene?.rules.length);
  return [["calm", `${counted(tiles.length, "camera")} live · ${ruled ? "no open events" : "no rules are set"}`]];
}

export function startWatch(model, cameras, edit) {
  $("no-cameras").hidden = cameras.length > 0;
  if (!cameras.length) return;
  const tiles = cameras.map((view) => new Tile(view, model, edit, cameras.length > 1));
  $("cameras").style.setProperty("--columns", Math.ceil(Math.sqrt(tiles.length)));
  $("cameras").append(...tiles.map((tile) => tile.node));

  let shown = "";
  function show() {
    for (const tile of tiles) tile.show();
    const lines = headlines(tiles);
    if (shown === (shown = JSON.stringify(lines))) return;
    $("banner").replaceChildren(...lines.map(([className, text]) => element("p", { className }, text)));
    document.title = lines[0][0] === "calm" ? "keelsight" : `${lines[0][1]} · keelsight`;
  }
  show();
  setInterval(show, 500);
  for (const tile of tiles) tile.follow(show);
  followEvents();
}
