
const signed = x => (x > 0 ? "+" : x < 0 ? "−" : "") + Math.abs(x).toFixed(2);
const tint = (advantage, largest) =>
  `background: color-mix(in srgb, var(${advantage < 0 ? "--down" : "--up"}) ${Math.round((42 * Math.abs(advantage)) / largest)}%, transparent)`;

// goldTexts are marked wherever the pieces spell them.
function tokens(pieces, advantages, largest, goldTexts = []) {
  const whole = (pieces ?? []).join(""), spans = goldTexts.map(text => [whole.indexOf(text), text.length]).filter(([start]) => start >= 0);
  let end = 0;
  return html("div", { class: spans.length < goldTexts.length ? "tokens gold" : "tokens" }, (pieces ?? []).map((piece, i) => {
    const start = end;
    end += piece.length;
    const advantage = advantages?.[i] ?? advantages?.[0];
    if (advantage === undefined) return piece;
    const isGold = spans.some(([from, length]) => start < from + length && end > from);
    const title = `advantage ${signed(advantage)}${isGold ? ", in a gold passage" : ""}`;
    return html(isGold ? "mark" : "span", { style: tint(advantage, largest), title }, piece);
  }));
}

function rewardParts(parts) {
  return parts?.length > 0 && [
    html("div", { class: "parts" }, parts.map(part => html("span", {}, `${part.name} ${signed(part.value)}`))),
    parts.map(part => part.note && html("p", { class: "reason" }, `${part.name}: ${part.note}`)),
  ];
}

// action shows first what the chat template has written of it, which is not trained.
function action(turn, largest) {
  return [turn.begun && html("div", { class: "masked" }, turn.begun), tokens(turn.action, turn.advantages, largest)];
}

function forgetting({ forgotten }) {
  const which = forgotten === 1 ? "the observation of turn 1 is" : `the observations of turns 1 to ${forgotten} are`;
  return forgotten && html("p", { class: "forgetting" }, `The context is full. From here on, ${which} left out.`);
}

function observation(turn, largest) {
  if (turn.observationAdvantages) {
    return tokens(turn.observation, turn.observationAdvantages, largest, turn.goldHits?.map(i => turn.hits[i].text.trim()));
  }
  if (!turn.hits) return turn.observation[0].trim() && html("div", { class: "masked" }, turn.observation[0]);
  const passages = turn.hits.map((hit, i) => {
    const isGold = turn.goldHits?.includes(i);
    return html("div", { class: isGold ? "masked passage gold" : "masked passage", title: isGold ? "a gold passage" : hit.id }, hit.title && html("b", {}, hit.title), hit.text);
  });
  if (!turn.calls) return passages;
  return turn.calls.map(call => [html("p", { class: "call" }, call.error ? `Not run: ${call.error}` : `${call.tool}: ${call.argument}`), passages.splice(0, call.hits)]);
}

const verdicts = { right: "✓ Right", wrong: "✗ Wrong", unanswered: "No answer", failed: "No verdict", proposed: "Proposed" };

function episodeCard(episode, largest) {
  const advantages = episode.turns.flatMap(turn => turn.advantages ?? []), tool = episode.turns[0].tool;
  const isStep = episode.role === "candidate" && episode.outcome === "unanswered";
  const scores = episode.role !== "trunk" && [
    `R ${episode.total.toFixed(2)}`,
    episode.leftOut ? " · left out" : advantages.length > 0 && ` · A ${signed(advantages.reduce((a, b) => a + b) / advantages.length)}`,
  ];
  return html("section", { class: `episode ${episode.outcome} ${episode.continued ? "continued" : ""}` },
    html("h3", { title: episode.end }, html("span", { style: "white-space: nowrap" }, isStep ? tool[0].toUpperCase() + tool.slice(1) : verdicts[episode.outcome]), html("small", { title: "reward, and mean advantage" }, scores)),
    episode.turns.map(turn => [action(turn, largest), observation(turn, largest), forgetting(turn), rewardParts(turn.parts)]),
    rewardParts(episode.parts), episode.failure && html("p", { class: "reason" }, episode.failure));
}

// SLATE's candidates: a row a step, each growing from the one that was continued.
function tree(episodes, largest) {
  const levels = [...Map.groupBy(episodes.filter(e => e.role === "candidate"), e => e.group).values()];
  const trunk = episodes.find(e => e.role === "trunk");
  if (trunk?.turns.length > levels.length) levels.push([{ ...trunk, turns: trunk.turns.slice(levels.length), continued: true }]);
  let parent = 50;
  return html("div", { class: "tree", style: `width: calc(${levels[0].length} * var(--column))` }, levels.map(level => {
    const middle = i => (100 * (i + 0.5)) / level.length;
    const branches = svg("svg", { class: "branches", viewBox: "0 0 100 10", preserveAspectRatio: "none" },
      level.map((e, i) => svg("path", { class: e.continued ? "taken" : "", d: `M${parent} 0C${parent} 7 ${middle(i)} 3 ${middle(i)} 10` })));
    parent = middle(level.findIndex(e => e.continued));
    return [branches, html("div", { class: "row" }, level.map(e => episodeCard(e, largest)))];
  }));
}

function detail(question) {
  const all = question.episodes.flatMap(e => e.turns.flatMap(turn => turn.advantages ?? []));
  const largest = all.reduce((most, a) => Math.max(most, Math.abs(a)), 1);
  const isWordy = question.episodes.some(e => e.turns.some(turn => turn.action?.length > 60 || turn.hits?.some(hit => hit.text.length > 200)));
  return [
    html("h2", {}, question.question),
    html("div", { class: "about" }, html("span", {}, `Step ${question.step}`), question.gold && html("span", {}, "Answer: ", html("b", {}, question.gold.join(" · "))),
      html("div", { class: "key" }, html("span", { style: tint(1, 1) }, "made likelier"), html("span", { style: tint(-1, 1) }, "made less likely"),
        html("span", { style: "background: var(--masked)" }, "masked: not trained"), html("span", { class: "gold" }, "gold passage"))),
    html("details", {}, html("summary", {}, "Prompt"), html("div", { class: "tokens masked" }, question.prompt || "This run has kept no vocabulary.")),
    html("div", { class: "scroll", style: `--column: ${isWordy ? 330 : 190}px` }, question.episodes[0].role === "candidate"
      ? tree(question.episodes, largest)
      : html("div", { class: "row" }, question.episodes.map(e => episodeCard(e, largest)))),
  ];
}
