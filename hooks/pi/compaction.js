// pi's own summaries. Their requests pass no hook, so DOST either makes them needless or masks what they read.

const isReply = ({ type, message }) =>
  type === "message" && message.role === "assistant" && message.stopReason !== "error"

/** The digest as pi's summary, with no model request. Instructions after /compact are for a model. */
export async function beforeCompaction(session, { preparation, branchEntries, customInstructions }, sessions) {
  // The digest reaches as far as DOST's latest request, which is the one that the newest reply answers.
  const newest = sessions.getEntries().findLast(isReply)
  const at = branchEntries.findIndex((entry) => entry.id === newest?.id) // on another branch after /tree
  const since = newest?.message.timestamp / 1000
  const summary = at >= 0 && !customInstructions && (await session.ask("summary", { since }).catch(() => ""))
  if (summary) {
    const cut = branchEntries.findIndex((entry) => entry.id === preparation.firstKeptEntryId)
    const firstKeptEntryId = branchEntries[Math.min(cut, at)].id
    return { compaction: { summary, firstKeptEntryId, tokensBefore: preparation.tokensBefore } }
  }
  await withhold(session, preparation.messagesToSummarize)
  await withhold(session, preparation.turnPrefixMessages)
}

export async function beforeTreeSummary(session, { preparation }) {
  if (preparation.userWantsSummary) await withhold(session, preparation.entriesToSummarize)
}

/** Puts masked copies into the list that pi will summarise. The transcript's own objects stay whole. */
async function withhold(session, items) {
  Object.assign(items, await session.ask("withhold", { value: items }).catch(() => session.mask(items)))
}
