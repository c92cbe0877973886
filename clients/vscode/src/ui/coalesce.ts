import * as vscode from "vscode";

const DELAY_MS = 200;

/** Gathers a burst of values into one call, so that a busy agent does not cause a redraw for each message. */
export class Coalescer<T> extends vscode.Disposable {
  private readonly pending = new Set<T>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly flush: (value: T) => void) {
    super(() => clearTimeout(this.timer));
  }

  add(value: T): void {
    this.pending.add(value);
    this.timer ??= setTimeout(() => {
      const values = [...this.pending];
      this.pending.clear();
      this.timer = undefined;
      values.forEach(this.flush);
    }, DELAY_MS);
  }
}
