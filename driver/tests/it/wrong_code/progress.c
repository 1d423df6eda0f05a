/* for(;;) has a constant condition, so C lets it run for ever (C17 6.8.5p6). Right: the alarm ends the program with 0. */
#include <signal.h>
#include <unistd.h>
static void on_alarm(int s) { _exit(0); }
__attribute__((noinline)) long spin(const int *f, int n) {
  long s = 0;
  for (int i = 0; i < n; i++) s += i;
  for (;;) {
    if (f[0]) break;
    if (f[1]) do {} while (f[2]);
    else do {} while (f[3]);
  }
  return s;
}
int main(void) {
  static const int flags[4];
  const int *volatile f = flags;
  signal(SIGALRM, on_alarm);
  ualarm(50000, 0);
  spin(f, 3);
  return 1;
}
