/** What the Attention page says of each kind of need. One that is not named here still shows, with its item's controls. */
export const NEEDS = new Map<unknown, readonly [title: string, advice: string]>([
  [
    "unknown",
    ["Unknown outcome", "This action may or may not have happened. It will not be repeated until you decide."],
  ],
  [
    "failedEvent",
    [
      "Failed event",
      "A handler could not apply it. Approved actions in this session wait until you retry or dismiss it.",
    ],
  ],
  [
    "deadLetter",
    ["Dead letter", "An integration's message was refused. Replay it once the cause is fixed, or discard it."],
  ],
  [
    "setAside",
    [
      "Session set aside",
      "It cannot be loaded, but it is intact. The node's log has the cause. Deploy a fix, then load it again.",
    ],
  ],
  [
    "lapsedSchedule",
    ["Schedule lapsed", "It starts no run until its owner renews it. Pause or delete it if it is no longer wanted."],
  ],
  [
    "held",
    ["Imported session held", "It does nothing until it is released. Release it once its original has stopped."],
  ],
  [
    "heldUpSchedule",
    ["Schedule held up", "Its last run has not ended, so no new one starts. Open that run, and decide or cancel it."],
  ],
  [
    "refusedSchedule",
    ["Schedule cannot run", "Its runs are refused. Run it again once the cause is fixed, or pause or delete it."],
  ],
  [
    "approver",
    [
      "Nobody can approve",
      "No member of this session has a role that may decide it. Add one under Manage, or cancel the run.",
    ],
  ],
  [
    "missingAgent",
    ["Sub-agent missing", "The app no longer has the agent that this work was handed to. Deploy it again, or cancel."],
  ],
  [
    "remoteOutcome",
    ["Remote task lost", "The remote agent may or may not have acted. It is not asked again until you have checked."],
  ],
  ["remoteSilent", ["Remote agent silent", "It has not answered for a long time. Check its address and its token."]],
  [
    "modelUnavailable",
    ["Waiting for a model", "The run tries again by itself, and fails if the model stays unavailable."],
  ],
  ["failedRun", ["Run failed", "Resume it once the cause is fixed, or cancel it."]],
  ["storeFilling", ["The store is filling up", "Give it more room, or archive or erase sessions."]],
  ["budget", ["Budget exhausted", "Runs that draw on it are paused until it is topped up or resets."]],
  ["overdue", ["Feedback overdue", "The call completed, but nothing has confirmed that it took effect."]],
  [
    "contradicted",
    ["Action contradicted", "The call completed, but the outside system says that it did not take effect."],
  ],
]);
