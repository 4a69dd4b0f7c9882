import { Refusal, callJson, causeOf } from "./api.js";
import { $, clockTime, element, sleep } from "./dom.js";
import { startEditor } from "./editor.js";
import { startReview } from "./review.js";
import { startWatch } from "./watch.js";

const VIEWS = ["watch", "file", "scene", "api"];

async function signIn() {
  for (;;) {
    try {
      const [model, cameras] = await Promise.all([callJson("v1/model"), callJson("v1/cameras")]);
      $("sign-in").hidden = true;
      $("banner").replaceChildren();
      return { model, cameras };
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) {
        await askForToken();
      } else {
        $("banner").replaceChildren(element("p", { className: "offline" }, causeOf(error)));
        await sleep(2);
      }
    }
  }
}

function askForToken() {
  $("sign-in").hidden = false;
  $("token-refused").hidden = !sessionStorage.getItem("token");
  $("token").select();
  return new Promise((entered) => {
    $("sign-in").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("token", $("token").value.trim());
      entered();
    };
  });
}

function showView(usual) {
  const shown = VIEWS.find((view) => location.hash === `#${view}`) ?? usual;
  for (const view of VIEWS) $(`${view}-view`).hidden = view !== shown;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${shown}`;
}

async function listRoutes() {
  const { paths } = await callJson("openapi.json");
  const token = sessionStorage.getItem("token") ? ' -H "Authorization: Bearer $KEELSIGHT_TOKEN"' : "";
  $("example").textContent = `curl${token} -F image=@harbour.jpg ${new URL("v1/detect", location)}`;
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { summary, description }] of Object.entries(methods)) {
      const words = element("div", {}, summary, element("small", {}, description.replaceAll("`", "")));
      $("routes").append(element("li", {}, element("code", {}, `${method.toUpperCase()} ${path}`), words));
    }
  }
}

const tick = () => ($("clock").textContent = `${clockTime(Date.now())} UTC`);
tick();
setInterval(tick, 250);

const { model, cameras } = await signIn();
model.byName = new Map(model.classes.map((each) => [each.name, each]));
$("model").textContent = `Model: ${model.name}, ${model.size} px`;
const route = () => showView(cameras.length ? "watch" : "file");
addEventListener("hashchange", route);
route();
const edit = startEditor(model);
startWatch(model, cameras, edit);
startReview(model, edit);
listRoutes();
