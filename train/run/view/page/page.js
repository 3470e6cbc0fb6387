
const $ = id => document.getElementById(id);
const embedded = JSON.parse($("data").textContent); // null when there is a server
const state = { runs: [], added: [], search: 0, next: null, isFollowing: true, shown: "" };

async function ask(path, query = {}) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`), body = await reply.json();
  if (!reply.ok) throw new Error(body.error.message);
  return body;
}

function findEmbedded({ run, step, outcome, text }) {
  const has = s => s.toLowerCase().includes(text.toLowerCase());
  const holds = q => has(q.question) || q.gold?.some(has) ||
    q.episodes.some(e => e.turns.some(t => has(t.action.join("")) || t.hits?.some(hit => has(hit.title) || has(hit.text))));
  return { questions: embedded[run].questions.filter(q => (!step || q.step === +step) && (!outcome || q.outcomes?.includes(outcome)) && holds(q)) };
}

function drawCurves() {
  const names = [...new Set(state.runs.flatMap(run => Object.keys(run.curves)))].filter(name => name !== "step").sort();
  const isSame = (a, b) => state.runs.every(run => JSON.stringify(run.curves[a]) === JSON.stringify(run.curves[b]));
  const usual = Object.keys(titles).filter(name => names.includes(name) && !(name === "reward" && isSame("reward", "em")) && !(name === "loss" && names.includes("reward")));
  const shown = [...usual.slice(0, 5), ...state.added];
  $("curves").replaceChildren(...shown.map(name => chart(name, state.runs, +$("smoothing").value, goToStep)));
  $("more").replaceChildren(html("option", { value: "" }, "Add a curve…"), ...names.filter(name => !shown.includes(name)).map(name => html("option", {}, name)));
}

function goToStep(step) {
  const kept = state.runs[$("run").value].steps ?? [];
  $("step").value = kept.reduce((best, s) => (Math.abs(s - step) < Math.abs(best - step) ? s : best), kept[0] ?? step);
  search();
}

function entry(question) {
  const whole = question.episodes.filter(e => e.role !== "candidate"), key = `${$("run").value} ${question.step} ${question.number}`;
  const button = html("button", key === state.shown ? { "aria-current": "true" } : {}, html("span", {}, question.question),
    html("small", {}, html("b", {}, `step ${question.step}`), whole.map(e => html("i", { class: `dot ${e.outcome}`, title: verdicts[e.outcome] }))));
  button.onclick = event => {
    state.isFollowing &&= !event.isTrusted;
    state.shown = key;
    $("questions").querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.setAttribute("aria-current", "true");
    $("detail").replaceChildren(...detail(question));
  };
  return button;
}

// Asks until it has found something or read the whole run. A newer search ends an older one.
async function search(from) {
  const mine = ++state.search, filter = Object.fromEntries(["run", "step", "outcome", "text"].map(id => [id, $(id).value]));
  let isFirst = !from, found = { questions: [], next: from ?? {} };
  try {
    while (found.questions.length === 0 && found.next) {
      found = embedded ? findEmbedded(filter) : await ask("questions", { ...filter, ...found.next });
      if (mine !== state.search) return;
      if (isFirst) $("questions").replaceChildren();
      $("questions").append(...found.questions.map(entry));
      $("listNote").textContent = found.next && found.questions.length === 0 ? `Searching step ${found.next.fromStep}…` : "";
      isFirst = false;
    }
  } catch (error) {
    $("listNote").textContent = error.message;
    return;
  }
  state.next = found.next;
  $("older").hidden = !found.next;
  const first = $("questions").firstChild;
  if (embedded?.[filter.run].isSample) $("listNote").textContent = "This file holds a sample of the run's questions.";
  if (!first) $("listNote").prepend("No episode matches. ");
  if (!from) first ? first.click() : $("detail").replaceChildren();
}

function show(runs) {
  const lastStep = run => run.curves.step?.at(-1)[0] ?? 0, isNew = state.runs.length === 0;
  const outline = list => JSON.stringify(list.map(run => [lastStep(run), run.steps?.at(-1), run.alarms]));
  if (outline(runs) === outline(state.runs)) return;
  state.runs = runs;
  $("legend").replaceChildren(...runs.map((run, i) => html("span", {}, html("i", { style: `background: ${colourOf(i)}` }), run.name, html("small", {}, ` ${lastStep(run)} steps`))));
  $("alarms").replaceChildren(...runs.flatMap(run => (run.alarms ?? []).map(alarm =>
    html("li", {}, `${run.name}, step ${alarm.step}: ${alarm.message}`, alarm.back_to !== undefined && `. Rolled back to step ${alarm.back_to}.`))));
  if (isNew) {
    $("run").append(...runs.map((run, i) => html("option", { value: i }, run.name)));
    $("run").hidden = runs.length === 1;
    for (const [id, value] of new URLSearchParams(location.hash.slice(1))) if ($("filters").elements.namedItem(id)) $(id).value = value;
  }
  drawCurves();
  if (state.isFollowing) search(); // until the reader picks a question
}

async function follow() {
  try {
    show(await ask("runs"));
    $("status").textContent = "";
  } catch (error) {
    $("status").textContent = `Not live: ${error.message}`;
  }
  setTimeout(follow, 2000);
}

$("smoothing").oninput = drawCurves;
$("more").onchange = () => drawCurves(state.added.push($("more").value));
$("older").onclick = () => search(state.next);
$("filters").onsubmit = event => event.preventDefault();
$("filters").oninput = () => {
  history.replaceState(null, "", "#" + new URLSearchParams([...$("filters").elements].filter(e => e.value).map(e => [e.id, e.value])));
  search();
};
embedded ? show(embedded) : follow();
