// What the tests of debug information stop in and print. They name its line numbers.
namespace shapes {
enum class Color { red, green = 5 };
struct Point { int x, y; };
struct Shape { virtual int area() const { return 0; } Color color = Color::green; };
struct Box : Shape { Point corners[2] = {{1, 2}, {4, 6}}; unsigned flags : 3; unsigned more : 4; static int made; };
int Box::made = 12;
}
const char *greeting = "hello";
thread_local long per_thread = 77;
volatile int sink;

__attribute__((noinline)) void leaf(int value) {
  sink = value;
}

__attribute__((always_inline)) inline void inner(int value) {
  leaf(value + 1);
  sink = 1;
}

__attribute__((always_inline)) inline void outer(int value) {
  inner(value * 2);
  sink = 2;
}

__attribute__((noinline)) int measure(const shapes::Box &box, double scale) {
  static int calls = 40;
  int width = box.corners[1].x - box.corners[0].x;
  for (int step = 0; step < 2; step++) {
    int width = 100 + step;
    outer(width);
  }
  return width * scale + calls++;
}

int main() {
  shapes::Box box;
  box.flags = 5, box.more = 9;
  return measure(box, 2.5) + per_thread == 0;
}
