import * as vscode from "vscode";
import { sessionOf } from "./documents";
import type { Following } from "./following";

/** The session that commands act on and the Context view shows: the active editor's, or else the followed one. */
export class Subject implements vscode.Disposable {
  private readonly changes = new vscode.EventEmitter<void>();
  readonly onDidChange = this.changes.event;
  private readonly subscriptions: vscode.Disposable;

  constructor(private readonly following: Following) {
    const state = () => [this.sessionId, this.isFollowed].join();
    let last = state();
    const update = () => {
      if (last === state()) return;
      last = state();
      this.changes.fire();
    };
    this.subscriptions = vscode.Disposable.from(
      this.changes,
      following.onDidChange(update),
      vscode.window.onDidChangeActiveTextEditor(update),
    );
  }

  get sessionId(): string | undefined {
    return sessionOf(vscode.window.activeTextEditor?.document.uri) ?? this.following.sessionId;
  }

  get isFollowed(): boolean {
    return this.sessionId === this.following.sessionId;
  }

  dispose(): void {
    this.subscriptions.dispose();
  }
}
