// Drawing zones and plane points on a still picture. The server is the judge of the result.

import { call, callJson, causeOf } from "./api.js";
import { $, download } from "./dom.js";
import { draftFrom, gapIn, sceneText } from "./draft.js";
import { Painter, ZONE } from "./painter.js";
import { fillForm } from "./scene-form.js";

const REACH_PX = 11;
const [POINT, SKETCH] = ["#ffe066", "#5cc3f5"];
const HINTS = {
  zone: "Click each corner, then the first one again. Drag a corner to move it. Backspace takes one back.",
  plane: "Click four or more marks on the deck or the water, far apart, and type where each lies in metres.",
};

const entriesOf = (body) => callJson("v1/scenes/check", { method: "POST", body });
const sameShape = (a, b) => Math.abs((a[0] * b[1]) / (a[1] * b[0]) - 1) <= 0.02;

/** Returns the function that opens the editor on a picture. */
export function startEditor(model) {
  const classes = model.classes.map((each) => each.name);
  const usualClasses = () => (classes.includes("person") ? ["person"] : [...classes]);
  const canvas = $("scene-canvas");
  const unsaved = new Map();
  let subject, picture, draft, tool, pointer, dragged, checking;
  let sketch = [];

  function paint() {
    if (!picture) return;
    const painter = new Painter(canvas, picture, draft.picture);
    for (const { name, corners } of draft.zones) painter.zone(name, corners);
    for (const corner of draft.zones.flatMap((zone) => zone.corners)) painter.dot(corner, ZONE);
    if (sketch.length) painter.line([...sketch, pointer], SKETCH, { fill: 0.15 });
    for (const corner of sketch) painter.dot(corner, SKETCH);
    draft.points.forEach(({ pixel }, place) => painter.dot(pixel, POINT, String(place + 1)));
    $("finish-zone").hidden = sketch.length < 3;
  }

  function say(text, wrong = false) {
    $("verdict").textContent = text.replace(/^scene: (line \d+: )?/, "");
    $("verdict").className = wrong ? "problem" : "";
  }

  function check() {
    const [text, gap] = [sceneText(draft), gapIn(draft)];
    $("scene-text").textContent = text;
    $("save-scene").disabled = $("apply-scene").disabled = true;
    clearTimeout(checking);
    checking = null;
    if (gap) return say(gap, true);
    const turn = (checking = setTimeout(async () => {
      const problem = await entriesOf(text).then(() => null, causeOf);
      if (turn !== checking) return;
      say(problem ?? (draft.rules.length ? "This scene is valid." : "This scene is valid, but has no rules."), problem);
      $("save-scene").disabled = $("apply-scene").disabled = Boolean(problem);
    }, 150));
  }

  function edited() {
    unsaved.set(subject.name, draft);
    paint();
    check();
  }

  function rebuilt() {
    fillForm(draft, classes, edited, rebuilt);
    edited();
  }

  function finishZone() {
    if (sketch.length < 3) return;
    let number = draft.zones.length + 1;
    while (draft.zones.some((zone) => zone.name === `zone ${number}`)) number++;
    const zone = { name: `zone ${number}`, corners: sketch };
    sketch = [];
    draft.zones.push(zone);
    draft.rules.push({ class: usualClasses(), zone, drawn: true });
    rebuilt();
  }

  function chooseTool(name) {
    finishZone();
    [tool, sketch] = [name, []];
    for (const each of Object.keys(HINTS)) $(`${each}-tool`).ariaPressed = each === name;
    $("hint").textContent = HINTS[name];
    paint();
  }

  function pixelAt({ clientX, clientY }) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const shares = [(clientX - left) / width, (clientY - top) / height];
    return shares.map((share, axis) => Math.round(Math.min(Math.max(share, 0), 1) * draft.picture[axis]));
  }

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    pointer = pixelAt(event);
    const reach = (REACH_PX * draft.picture[0]) / canvas.clientWidth;
    const isNear = ([x, y]) => Math.hypot(x - pointer[0], y - pointer[1]) <= reach;
    const handles = tool === "zone" ? draft.zones.flatMap((zone) => zone.corners) : draft.points.map((each) => each.pixel);
    if (sketch.length && (isNear(sketch[0]) || isNear(sketch.at(-1)))) {
      finishZone();
    } else if (!sketch.length && (dragged = handles.find(isNear))) {
      canvas.setPointerCapture(event.pointerId);
    } else if (tool === "zone") {
      sketch.push(pointer);
      paint();
    } else {
      draft.points.push({ pixel: pointer, metres: ["", ""] });
      rebuilt();
    }
  };
  canvas.onpointermove = (event) => {
    pointer = pixelAt(event);
    if (dragged) {
      dragged.splice(0, 2, ...pointer);
      edited();
    } else if (sketch.length) {
      paint();
    }
  };
  canvas.onlostpointercapture = () => (dragged = null);
  canvas.onkeydown = ({ key }) => {
    if (key === "Enter") finishZone();
    if (key === "Backspace") sketch.pop();
    if (key === "Escape") sketch = [];
    paint();
  };

  for (const name of Object.keys(HINTS)) $(`${name}-tool`).onclick = () => chooseTool(name);
  $("finish-zone").onclick = finishZone;
  $("add-zone-rule").onclick = () => {
    draft.rules.push({ class: usualClasses(), zone: draft.zones.at(-1) });
    rebuilt();
  };
  $("add-near-rule").onclick = () => {
    const others = classes.filter((name) => name !== "person");
    draft.rules.push({ class: usualClasses(), within_m: "3", of: others });
    rebuilt();
  };

  /** A zone that is drawn but not yet closed is meant to be in the file. */
  async function handOver(act) {
    finishZone();
    clearTimeout(checking);
    try {
      const text = sceneText(draft);
      await entriesOf(text);
      $("save-scene").disabled = $("apply-scene").disabled = false;
      await act(text);
    } catch (error) {
      say(causeOf(error), true);
    }
  }
  $("save-scene").onclick = () =>
    handOver((text) => {
      download(`${subject.stem}.yaml`, text);
      unsaved.delete(subject.name);
      say(`Downloaded. Start keelsight with --scene ${subject.stem}.yaml to use it.`);
    });
  $("apply-scene").onclick = () =>
    handOver(async (body) => {
      await call(`${subject.path}/scene`, { method: "PUT", body });
      say("In force until the server stops. Download the file to keep it.");
    });
  $("open-scene").onclick = () => $("scene-upload").click();
  $("scene-upload").onchange = async () => {
    const [file] = $("scene-upload").files;
    try {
      const opened = draftFrom(await entriesOf(file));
      if (!sameShape(opened.picture, subject.size)) return say(`${file.name} is for a picture of another shape.`, true);
      draft = opened;
      rebuilt();
    } catch (error) {
      say(`${file.name}: ${causeOf(error).replace(/^scene: /, "")}`, true);
    } finally {
      $("scene-upload").value = "";
    }
  };
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
  new ResizeObserver(paint).observe($("scene-view"));

  return async function open(chosen) {
    const known = unsaved.get(chosen.name) ?? (chosen.text && draftFrom(await entriesOf(chosen.text)));
    picture = await createImageBitmap(chosen.jpeg);
    [subject, sketch] = [chosen, []];
    draft = known && sameShape(known.picture, chosen.size) ? known : draftFrom({ picture: chosen.size });
    $("scene-title").textContent = `${chosen.name} (a still picture)`;
    $("no-picture").hidden = true;
    $("drawing").hidden = $("scene-form").hidden = false;
    $("apply-scene").hidden = !chosen.path;
    location.hash = "scene";
    fillForm(draft, classes, edited, rebuilt);
    chooseTool("zone");
    check();
  };
}
