// What happened at a request, in words: its size, why DOST acted or waited, what was missed, and the reply.

const moment = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" }).format;

function explain(place) {
  const request = shown.run.requests[place];
  const line = (className, label, ...words) => element("p", "", element("span", className, label), ...words);
  const waiting = `DOST could remove ${request.waiting ? `${compact(request.waiting * request.scale)} more tokens` : "more"}.`;
  return [
    element("p", "soft", [request.time && moment(request.time * 1000), request.model, sizes(request)].filter(Boolean).join(" · ")),
    request.rewrite && line("new", "Rewrite", "DOST changed earlier messages here. ", request.rewrite),
    request.wait && line("strategy", "Waiting", `${waiting} ${request.wait}`),
    request.missed.length && line("new missed", "Out of view", "The recorded reply used something that DOST had removed:"),
    request.missed.length && element("ul", "", ...request.missed.map((miss) => trace(miss, place))),
  ].filter(Boolean);
}

function sizes({ tokens: [raw, sent], reported }) {
  if (!reported) return `An estimated ${exact(sent)} tokens in place of ${exact(raw)}. No usage is on record.`;
  const counts = `The provider counted ${exact(reported[0])} tokens, ${exact(reported[1])} of them from its cache.`;
  return `${counts} ${shown.run.preset ? `With DOST, an estimated ${exact(sent)}.` : `Without DOST, an estimated ${exact(raw)}.`}`;
}

/** From something that was missed to the request at which it left the view. */
function trace(miss, place) {
  const { requests } = shown.run, phrase = text(miss.phrase);
  const step = historyOf(requests[place]).find(({ number }) => number === miss.step);
  let cause = editsAt(place).find(({ slot }) => slot === miss.slot);
  if (cause?.first) {  // each fold takes in the one before, so the first to hide the step is the cause
    const added = chainTo(place).flatMap((landed) => requests[landed].added.map((edit) => ({ ...edit, landed })));
    cause = added.find((edit) => hides(edit, step.index));
  }
  cause ??= { strategy: step.versions[0].find((part) => part.revision).revision.strategy, landed: arrivalOf(step.number) };
  const where = `${step ? `in m${step.number}, removed` : "hidden"} by ${cause.strategy} at request ${cause.landed + 1}`;
  const to = { r: cause.landed + 1, m: miss.step, q: step && phrase.replace(/^[+-]\s*|…$/g, "") };
  return element("li", "", phrase ? element("code", "", phrase) : "Something", " was ", link(to, "", where));
}

function answer(request, query) {
  const step = shown.run.steps[request.answer], said = text(request.reply);
  const calls = step?.versions[0].filter((part) => part.kind === "call") ?? [];
  const unseen = shown.run.preset ? "The transcript holds no text for it." : "DOST sees a reply only when a later request holds it.";
  return element(
    "div", "answer",
    element("p", "said", step ? "The reply" : "The final answer"),
    said && element("pre", "", ...marked(said, query)),
    calls.length && element("p", "soft", `Called ${step.did}`),
    !said && !calls.length && element("p", "soft", overview.content ? unseen : "This page holds no content."),
  );
}
