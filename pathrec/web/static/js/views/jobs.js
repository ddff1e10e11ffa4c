// Training: a form that starts a job, the server's jobs, and the chosen one's progress.

import { current, go, link } from "../address.js";
import { ask, post, refusal } from "../api.js";
import { learning } from "../curves.js";
import { button, card, fill, focusOn, h, heading, oneStop, reveal, select, table } from "../dom.js";
import { percent, short } from "../format.js";
import { empty, every } from "../slot.js";
import { noDatasets } from "./schema.js";

const ACTIVE = ["queued", "running", "cancelling"];
const SAID = {
  queued: "Waiting for its turn: one job runs at a time.",
  running: "Training. You may close this tab.",
  cancelling: "Stopping\u2026",
  cancelled: "Cancelled. No run was saved.",
  failed: "Failed. No run was saved.",
  done: "Done.",
};
const ofJob = (run, route = "") => `jobs/${encodeURIComponent(run)}${route}`;
const took = (seconds) => (seconds < 120 ? `${Math.round(seconds)} s` : `${short(seconds / 60)} min`);

/** JSON, or else text; semicolons make a list of texts. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    const parts = text.split(";").map((part) => part.trim());
    return parts.length > 1 ? parts.filter(Boolean) : text;
  }
}

const field = (label, name, placeholder, attributes) =>
  h("label", label, h("input", { name, placeholder, autocomplete: "off", autocapitalize: "off", ...attributes }));
const number = (label, name, placeholder, step = 1) => field(label, name, placeholder, { type: "number", step });
const folded = (title, ...fields) => h("details", h("summary", title), h(".stack.tight", fields));

/** The inputs that are filled in, by name. */
function given(place, read) {
  const inputs = [...place.querySelectorAll("input[name], select[name]")].filter(({ value }) => value.trim());
  return Object.fromEntries(inputs.map((input) => [input.name, read(input.value.trim(), input)]));
}

function settingField({ name, default: usual, description, choices }) {
  const about = [description, choices.length > 0 && `Choices: ${choices.join(", ")}`].filter(Boolean).join(". ");
  const placeholder =
    usual === null ? "chosen by the model" : typeof usual === "string" ? usual : JSON.stringify(usual);
  return [field(name, name, placeholder, { class: "code" }), about && h("p.soft", about)];
}

function jobForm(datasets, models, started) {
  const [about, settings, complaint] = [h("p.soft"), h("div"), h("p.complaint", { role: "alert" })];
  const target = h("select", { name: "target" });
  const replace = h("input", { type: "checkbox" });

  function chooseModel(name) {
    const model = models.find((one) => one.name === name);
    const advice = h("p.soft", "Numbers, text or JSON. Separate the entries of a list with semicolons.");
    about.textContent = model.description;
    fill(
      settings,
      model.settings.length > 0 && folded(`Settings of ${name}`, advice, model.settings.map(settingField)),
    );
  }
  async function chooseDataset(name) {
    const usual = h("option", { value: "" }, "the interactions");
    fill(target, usual);
    const schema = await ask("schema", { dataset: name }).catch(() => null);
    const relations = schema?.relations.map(({ name }) => h("option", { value: name }, name));
    if (dataset.value === name) fill(target, usual, relations);
  }
  const names = (list) => list.map(({ name }) => name);
  const dataset = select(names(datasets), current().params.get("dataset"), chooseDataset, { name: "dataset" });
  const options = h(
    ".stack.tight",
    h("label", "Data set", dataset),
    h("label", "Model", select(names(models), "auto", chooseModel, { name: "model" })),
    about,
    field("Run name", "run", "a new one"),
    h(".row", h("label", { style: { flexDirection: "row" } }, replace, "Replace a run of this name")),
    folded(
      "Rows, split and tuning",
      h("label", "Predict", target),
      number("Keep ratings from", "min_rating", "all", "any"),
      field("Split", "split", "such as random:0.2 or last:1"),
      number("Seed", "seed", "0"),
      number("Trials of tuning", "trials", "none"),
    ),
  );

  let sending = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (sending) return;
    sending = true;
    const { trials, ...job } = given(options, (text, { type }) => (type === "number" ? Number(text) : text));
    const tune = trials === undefined ? null : { trials };
    try {
      const made = await post("jobs", { ...job, tune, settings: given(settings, parsed), replace: replace.checked });
      [complaint.textContent, replace.checked] = ["", false];
      await started(made.run);
    } catch (error) {
      complaint.textContent = error.message;
    }
    sending = false;
  }
  chooseModel("auto");
  chooseDataset(dataset.value);
  const start = h("button.primary", { type: "submit" }, "Start training");
  return card("A new job", h("form.stack.tight", { onsubmit }, options, settings, start, complaint));
}

/** An element that is drawn again only when its key changes, so that polling takes no click or selection away. */
function steady(selector, attributes = {}) {
  const element = h(selector, attributes);
  let shown;
  element.show = (key, make) => {
    if (JSON.stringify(key) !== shown) fill(element, make()).hidden = !element.hasChildNodes();
    shown = JSON.stringify(key);
  };
  return element;
}

function stageBar({ name, done, total }) {
  const share = total ? Math.min(done / total, 1) : null;
  const attributes = { role: "progressbar", "aria-label": name, "aria-valuenow": share && Math.round(100 * share) };
  return h(
    ".stack.tight",
    h(".row.apart", h("p", name), share !== null && h("span.soft.number", percent(share))),
    share !== null && h(".track", attributes, h("i", { style: { width: `${100 * share}%` } })),
  );
}

function outcome({ run, status, error }, cancel) {
  const key = { "data-key": "outcome" };
  if (status === "failed") return h(".state.error", h("p", error));
  if (status === "done") {
    const open = h("a", { href: link("user", { run }), ...key }, h("strong", "Open the run"));
    return h(".heading", open, h("a", { href: link("runs", { run }) }, "Test results"));
  }
  const stop = button("", "Cancel", () => cancel(run), key);
  return ["queued", "running"].includes(status) && h(".row", stop);
}

function jobPanel(cancel) {
  const [title, actions, progress, notes, curves] = ["h2", "div", ".stack.tight", "div", "div"].map((one) =>
    steady(one),
  );
  const said = steady("p", { role: "status" });
  const element = h(".stack", card(null, title, said, actions, progress, notes), curves);
  element.show = (job) => {
    element.hidden = !job;
    if (!job) return;
    const { run, model, dataset, status, seconds, stages } = job;
    title.show([run, model, dataset], () => [run, " ", h("span.soft", `${model} on ${dataset}`)]);
    said.show([run, status], () => SAID[status]);
    actions.show([run, status], () => outcome(job, cancel));
    progress.show([seconds, stages], () => [stages.map(stageBar), seconds !== null && h("p.soft", took(seconds))]);
    notes.show(job.notes, () => job.notes.map((note) => h("p.soft", note)));
    curves.show([run, job.charts], () => job.charts.length > 0 && learning(job));
  };
  element.goTo = () => {
    focusOn(title);
    reveal(element);
  };
  return element;
}

function jobsTable(jobs, chosen) {
  if (!jobs.length) return empty("No jobs yet", "They are listed here until the server stops. Their runs stay.");
  const line = ({ run, status, model, dataset }) => [
    h("a.clip", { href: link("jobs", { job: run }), "data-key": run, "aria-current": `${run === chosen}` }, run),
    h("span.tag", status),
    model,
    h("span.clip", { title: dataset }, dataset),
  ];
  return oneStop(table(["Run", "Status", "Model", "Data set"], jobs.map(line)));
}

export async function jobsView() {
  const models = await ask("models").catch(refusal(403));
  if (models.status) {
    const advice = ["To train from this page, start it with ", h("code", "pathrec serve --allow-writes"), "."];
    return empty("This server changes nothing", advice);
  }
  const datasets = await ask("datasets");
  if (!datasets.length) return noDatasets();
  const [list, trouble] = [steady("div"), steady("div", { role: "alert" })];
  const complain = (message) => trouble.show(message, () => message && h("p.notice", message));
  const panel = jobPanel((run) => post(ofJob(run, "/cancel")).then(refresh, ({ message }) => complain(message)));
  let [latest, chosenAnew] = [0, false];

  async function refresh() {
    const mine = ++latest;
    try {
      const jobs = await ask("jobs");
      const named = current().params.get("job");
      // With none named, the one that is running: the oldest that has not ended.
      const usual = jobs.findLast(({ status }) => ACTIVE.includes(status)) ?? jobs[0];
      const chosen = named ? jobs.find(({ run }) => run === named) : usual;
      const job = chosen && (await ask(ofJob(chosen.run)));
      if (mine !== latest) return;
      complain(named && !job ? `This server has had no job for ${named} since it started.` : null);
      panel.show(job);
      list.show([jobs.map(({ run, status }) => [run, status]), job?.run], () => jobsTable(jobs, job?.run));
      if (chosenAnew && job) panel.goTo();
      chosenAnew = false;
    } catch (error) {
      complain(error.message);
    }
  }

  function update() {
    chosenAnew = latest > 0;
    return refresh();
  }
  const started = (job) => (current().params.get("job") === job ? update() : go({ job }));
  const top = heading("Train", "Jobs run on the server, one at a time.");
  const watched = h(".stack", trouble, panel, card("Jobs", list));
  const element = h(".stack", top, h(".explorer", jobForm(datasets, models, started), watched));
  panel.hidden = true;
  every(1, element, refresh);
  return Object.assign(element, { update });
}
