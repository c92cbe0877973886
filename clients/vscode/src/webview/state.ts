/** What the Context view and its page send each other. */

import type { CompactionRow, ExplainResult, HandoverResult, OverviewResult, Pin } from "../protocol";

/** What the user has unfolded. */
export interface Unfolded {
  /** `row` names the row under which the item is explained. Without that row, it is at the top. */
  item?: { itemId: number; row?: string } | null;
  /** A compaction's number, or 0 for none. By default it is the latest. */
  compaction?: number;
}

export interface Shown {
  sessionId: string;
  name: string;
  about: string;
  isFollowed: boolean;
  isCompacting: boolean;
  overview: OverviewResult;
  pins: Pin[];
  compactions: CompactionRow[];
  unfolded: Unfolded;
  explained?: ExplainResult;
  handover?: HandoverResult;
}

export type State = Shown | { notice: string };

/** The page also sends an empty `unfold` when it has loaded. */
export type Action = { unfold: Unfolded } | { command: string; source: object };
