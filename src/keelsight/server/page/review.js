// A dropped file. It is examined once at a low threshold, so that the slider needs no server.

import { Refusal, call, causeOf, jpegOf, linesOf } from "./api.js";
import { $, counted, download, element, sleep } from "./dom.js";
import { Painter, measurements } from "./painter.js";

const MOST_FRAMES = 9000;
const MOST_LISTED = 100;

export function startReview(model, edit) {
  const own = model.classes.map((each) => each.threshold);
  const floor = Math.min(Number($("threshold").min), ...own);
  const [lowest, highest] = [Math.min(...own).toFixed(2), Math.max(...own).toFixed(2)];
  const ownText = lowest === highest ? lowest : `${lowest} to ${highest}, by class`;
  let frames = [];
  let [threshold, upload, playing, painting] = [null, null, null, 0];

  const current = () => frames[$("position").valueAsNumber];
  const stem = () => frames[0].result.source.replace(/\.[^.]*$/, "");
  const kept = (result) =>
    result.detections.filter((each) => each.score >= (threshold ?? model.byName.get(each.class).threshold));
  const colourOf = (each) => model.byName.get(each.class).colour;

  function listRow(each) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = colourOf(each);
    const name = element("span", { className: "name" }, each.class, element("small", {}, measurements(each).join(" · ")));
    return element("li", {}, swatch, name, each.score.toFixed(2));
  }

  async function show() {
    $("threshold-text").value = threshold?.toFixed(2) ?? ownText;
    $("own-thresholds").disabled = threshold === null;
    const [frame, turn] = [current(), ++painting];
    $("player").hidden = $("save-json").disabled = $("draw-on-file").disabled = !frame;
    const found = frame ? kept(frame.result) : [];
    $("found-title").textContent = frame ? `Found: ${counted(found.length, "object")}` : "Found";
    $("found").dataset.empty = frame ? "Nothing reaches this threshold." : "No file yet.";
    $("found").replaceChildren(...found.slice(0, MOST_LISTED).map(listRow));
    if (!frame) return;
    const { width, height, time, frame: index } = frame.result;
    $("frame-time").textContent = `${time === null ? "" : `${time.toFixed(2)} s · `}frame ${index}`;
    const picture = await createImageBitmap(frame.jpeg);
    if (turn === painting) {
      const caption = (each) => [`${each.class} ${each.score.toFixed(2)}`, ...measurements(each)].join(" · ");
      new Painter($("file-canvas"), picture, [width, height]).detections(found, colourOf, caption);
    }
    picture.close();
  }

  async function examine(file) {
    upload?.abort();
    const { signal } = (upload = new AbortController());
    frames = [];
    pause();
    Object.assign($("position"), { max: 0, value: 0 });
    $("file-problem").textContent = "";
    $("file-name").textContent = file.name;
    $("drop").classList.remove("used");
    show();
    const invitation = $("drop").firstElementChild;
    invitation.textContent = `Examining ${file.name}…`;
    try {
      await receive(file, signal);
    } catch (error) {
      if (signal.aborted) return;
      $("file-problem").textContent = causeOf(error);
    }
    upload.abort();
    invitation.textContent = "Drop another picture, video or sonar recording";
    $("progress").textContent = frames.length > 1 ? counted(frames.length, "frame") : "";
  }

  async function receive(file, signal) {
    const limit = model.limits.file_bytes;
    if (file.size > limit) throw new Refusal(413, `${file.name}: over the limit of ${limit / 1e6} MB; use keelsight detect`);
    const body = new FormData();
    body.append("file", file);
    const side = file.type.startsWith("image/") ? 1920 : 1024;
    const response = await call(`v1/detect/frames?conf=${floor}&picture=${side}`, { method: "POST", body, signal });
    for await (const line of linesOf(response)) {
      signal.throwIfAborted();
      const { picture, error, ...result } = JSON.parse(line);
      if (error || frames.length === MOST_FRAMES) {
        const full = `Only the first ${counted(MOST_FRAMES, "frame")} are shown; use keelsight detect for the rest.`;
        $("file-problem").textContent = error ?? full;
        return;
      }
      frames.push({ result, jpeg: jpegOf(picture) });
      $("position").max = frames.length - 1;
      $("transport").hidden = frames.length === 1;
      $("progress").textContent = `${counted(frames.length, "frame")} so far…`;
      $("drop").classList.add("used");
      if (frames.length === 1) show();
    }
  }

  function pause() {
    playing = null;
    $("play").textContent = "Play";
  }

  async function play() {
    const turn = (playing = {});
    $("play").textContent = "Pause";
    if (current() === frames.at(-1)) $("position").value = 0;
    const timeOf = ({ result }) => result.time ?? result.frame / 10;
    const start = performance.now() / 1000 - timeOf(current());
    while (playing === turn) {
      while (current() !== frames.at(-1) && timeOf(current()) < performance.now() / 1000 - start) $("position").stepUp();
      await Promise.all([show(), sleep(0.03)]);
      if (current() === frames.at(-1)) pause();
    }
  }

  function setThreshold(value) {
    threshold = value;
    $("threshold").value = value ?? own.reduce((a, b) => a + b) / own.length;
    show();
  }

  $("threshold").oninput = () => setThreshold($("threshold").valueAsNumber);
  $("own-thresholds").onclick = () => setThreshold(null);
  $("play").onclick = () => (playing ? pause() : play());
  $("position").oninput = () => {
    pause();
    show();
  };
  $("save-json").onclick = () => {
    const lines = frames.map(({ result }) => `${JSON.stringify({ ...result, detections: kept(result) })}\n`);
    download(`${stem()}.jsonl`, lines.join(""));
  };
  $("draw-on-file").onclick = () => {
    const { result, jpeg } = current();
    edit({ name: result.source, stem: stem(), jpeg, size: [result.width, result.height] });
  };
  $("file").onchange = () => {
    if ($("file").files.length) examine($("file").files[0]);
    $("file").value = "";
  };
  // A file dropped beside the target would make the browser leave the page, and the watch.
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type !== "drop" || !event.dataTransfer.files.length) return;
      location.hash = "file";
      examine(event.dataTransfer.files[0]);
    });
  }
  new ResizeObserver(show).observe($("file-view"));
  setThreshold(null);
}
