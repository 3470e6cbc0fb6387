
// The address is the view: all that the reader chooses is kept after its #, and a change there is followed.

const filterIds = ["step", "outcome", "text"];
const state = {
  runs: [],
  curves: null, // their names, once the reader has changed the usual ones
  charts: new Map(),
  open: null, // the question that is being read, and when its step was saved
};
const list = new QuestionList(question => {
  openQuestion(question);
  writeAddress();
});
const currentRun = () => state.runs[$("run").value];

function writeAddress() {
  const address = new URLSearchParams();
  if (state.runs.length > 1) address.set("run", currentRun().name);
  for (const id of filterIds) if ($(id).value) address.set(id, $(id).value);
  if (state.open) address.set("question", keyOf(state.open.question));
  if ($("smoothing").value !== $("smoothing").defaultValue) address.set("smoothing", $("smoothing").value);
  for (const name of state.curves?.length === 0 ? [""] : (state.curves ?? [])) address.append("curve", name);
  history.replaceState(null, "", `#${address}`);
}

async function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1)), name = address.get("run") ?? state.runs[0].name;
  let run = state.runs.findIndex(r => r.name === name);
  if (run < 0 && /^\d+$/.test(name) && state.runs[name]) run = +name; // as the first release's bookmarks have it
  $("run").value = Math.max(run, 0);
  for (const id of filterIds) $(id).value = address.get(id) ?? "";
  $("smoothing").value = address.get("smoothing") ?? $("smoothing").defaultValue;
  state.curves = address.has("curve") ? [...new Set(address.getAll("curve"))].filter(Boolean) : null;
  drawCurves();
  openQuestion(null);
  const key = run < 0 ? null : address.get("question");
  if (!(await search(key))) return;
  if (run < 0) $("notice").textContent = `The address names the run ${name}, which is not among these.`;
  else if (key && key !== list.openKey) $("notice").textContent = "The question that the address names is not here.";
}

// Fills the list, and opens the question with this key, or else the list's first. Resolves to false if it was overtaken.
async function search(key) {
  const filter = { run: $("run").value, ...Object.fromEntries(filterIds.map(id => [id, $(id).value])) };
  if (!(await list.search(filter, currentRun()))) return false;
  const searches = list.searches, wanted = key && (await findQuestion(filter.run, key));
  if (searches !== list.searches) return false;
  openQuestion(wanted || list.rows[0]?.question);
  writeAddress();
  return true;
}

async function findQuestion(run, key) {
  const [step, number] = key.split(".").map(Number);
  const found = await findQuestions({ run, step, fromStep: step, fromNumber: number }).catch(() => null); // the list has said what failed
  return found?.questions.find(question => keyOf(question) === key);
}

function openQuestion(question) {
  state.open = question && { question, time: timesOf(currentRun()).get(question.step) };
  list.mark(question ? keyOf(question) : "");
  $("notice").textContent = "";
  $("detail").replaceChildren(...(question ? detail(question) : []));
}

function goToStep(step) {
  $("step").value = nearest(currentRun().steps ?? [], step) ?? step;
  search();
}

const metricNames = () => [...new Set(state.runs.flatMap(run => Object.keys(run.curves)))].filter(name => name !== "step").sort();

function shownCurves() {
  const names = metricNames(), isSame = (a, b) => state.runs.every(run => JSON.stringify(run.curves[a]) === JSON.stringify(run.curves[b]));
  const isRedundant = name => (name === "reward" && isSame("reward", "em")) || (name === "loss" && names.includes("reward"));
  return state.curves ?? Object.keys(titles).filter(name => names.includes(name) && !isRedundant(name)).slice(0, 5);
}

function chooseCurves(names) {
  state.curves = names;
  drawCurves();
  writeAddress();
}

function removeCurve(name) {
  chooseCurves(shownCurves().filter(other => other !== name));
  $("more").focus({ preventScroll: true });
}

// Touches only the elements that must change, since one that is replaced loses the focus, and a menu closes.
function drawCurves() {
  const shown = shownCurves();
  for (const [name, chart] of state.charts) {
    if (shown.includes(name)) continue;
    chart.figure.remove();
    state.charts.delete(name);
  }
  shown.forEach((name, i) => {
    if (!state.charts.has(name)) state.charts.set(name, new Chart(name, goToStep, () => removeCurve(name)));
    const chart = state.charts.get(name), there = $("curves").children[i] ?? null;
    chart.draw(state.runs, +$("smoothing").value);
    if (there !== chart.figure) $("curves").insertBefore(chart.figure, there);
  });
  const others = metricNames().filter(name => !shown.includes(name)), chosen = $("more").value;
  if (JSON.stringify(others) === JSON.stringify([...$("more").options].map(option => option.value))) return;
  $("more").replaceChildren(...others.map(name => new Option(name, name, false, name === chosen)));
}

function show(runs) {
  const lastStep = run => run.curves.step?.at(-1)[0] ?? 0, isNew = state.runs.length === 0;
  const outline = all => JSON.stringify(all.map(run => [lastStep(run), run.written, run.alarms]));
  if (outline(runs) === outline(state.runs)) return;
  state.runs = runs;
  $("legend").replaceChildren(...runs.map((run, i) =>
    html("span", {}, html("i", { style: `background: ${colourOf(i)}` }), run.name,
      html("small", {}, lastStep(run) === 1 ? " 1 step" : ` ${lastStep(run)} steps`))));
  $("alarms").replaceChildren(...runs.flatMap(run => (run.alarms ?? []).map(alarm =>
    html("li", {}, `${run.name}, step ${alarm.step}: ${alarm.message}`, alarm.back_to !== undefined && `. Rolled back to step ${alarm.back_to}.`))));
  if (isNew) {
    $("run").append(...runs.map((run, i) => html("option", { value: i }, run.name)));
    $("run").hidden = runs.length === 1;
    window.onhashchange = readAddress;
    readAddress();
    return;
  }
  drawCurves();
  const newSteps = list.follow(currentRun());
  if (!state.open && newSteps > 0) search(); // since nothing is being read
  if (state.open?.time && timesOf(currentRun()).get(state.open.question.step) !== state.open.time) {
    list.mark("");
    $("notice").textContent = "The run no longer holds this question: its step was undone, or removed to save space.";
  }
}

async function refresh() {
  try {
    show(await ask("runs"));
    $("status").textContent = "";
  } catch (error) {
    $("status").textContent = `Not live: ${error.message}`;
  }
}

async function follow() {
  await refresh();
  setTimeout(follow, 2000);
}

$("smoothing").oninput = drawCurves;
$("smoothing").onchange = writeAddress;
$("adding").onsubmit = event => {
  event.preventDefault();
  if ($("more").value) chooseCurves([...shownCurves(), $("more").value]);
};
$("filters").onsubmit = event => event.preventDefault();
$("filters").oninput = () => search();
embedded ? show(embedded) : follow();
