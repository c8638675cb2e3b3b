// Runs on the audio thread, and hands the page packets of 80 ms as 16-bit samples.
registerProcessor("capture", class extends AudioWorkletProcessor {
  packet = new Int16Array(Math.round(0.08 * sampleRate));
  filled = 0;

  constructor() {
    super();
    // The page asks for the rest when it stops, so that the last word is whole.
    this.port.onmessage = () => this.send(true);
  }

  send(last) {
    this.port.postMessage({ samples: this.packet.slice(0, this.filled), last });
    this.filled = 0;
  }

  process([[samples = []]]) {
    for (const sample of samples) {
      this.packet[this.filled++] = 32767 * Math.max(-1, Math.min(1, sample));
      if (this.filled === this.packet.length) this.send(false);
    }
    return true;
  }
});
