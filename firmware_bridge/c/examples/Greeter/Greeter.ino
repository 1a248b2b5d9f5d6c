// Greets whoever the board's microphone hears, by name, on the Serial Monitor.
//
// For an Arduino with a second UART, Serial1: a Mega, Leonardo, Nano Every, Pico or ESP32.
// Wire its TX to the Raspberry Pi's pin 10, its RX to pin 8, and ground to pin 6.
// The Pi's pins take 3.3 V at most: put a level shifter after the TX of a 5 V Arduino.
// On the Pi, run: voxsieve-bridge serve --port /dev/ttyAMA0

#include <voxsieve.h>

const uint32_t BAUD = 115200;
const uint32_t RETRY_MS = 2000;
#ifdef ESP32  // Older cores put Serial1 on GPIO 9 and 10, which the flash uses. Any two free pins will do.
const int8_t RX_PIN = 4, TX_PIN = 5;
#endif

vs_client board;
uint32_t asked_ms;

// This sketch sends 14 bytes at a time. They fit in the UART's buffer, so write() does not wait.
size_t sendToBoard(void *, const uint8_t *bytes, size_t count) { return Serial1.write(bytes, count); }

void onEvent(void *, const vs_event *event) {
  if (event->type == VS_EVENT_MATCH) {
    Serial.print(F("Hello, "));
    Serial.print(event->text);
    Serial.println('!');
  } else if (event->type == VS_EVENT_NO_MATCH && event->status == VS_UNKNOWN) {
    Serial.println(F("I do not know that voice."));
  } else if (event->type == VS_EVENT_ERROR && event->status == VS_TIMEOUT) {
    Serial.println(F("No answer from the board: check the wires and the service."));
  } else if (event->type == VS_EVENT_ERROR) {
    Serial.print(F("The board says: "));
    Serial.println(event->text);
  }
}

void setup() {
  Serial.begin(115200);
#ifdef ESP32
  Serial1.begin(BAUD, SERIAL_8N1, RX_PIN, TX_PIN);
#else
  Serial1.begin(BAUD);
#endif
  vs_init(&board, BAUD, sendToBoard, onEvent, NULL);
  vs_subscribe(&board);
}

void loop() {
  while (Serial1.available()) vs_receive(&board, Serial1.read());
  vs_poll(&board, millis());
  if (!vs_busy(&board) && millis() - asked_ms >= RETRY_MS) {  // An error ended the subscription.
    asked_ms = millis();
    vs_subscribe(&board);
  }
}
