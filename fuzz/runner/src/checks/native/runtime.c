/* The world outside a generated program. For each run it prints one line:
 *
 *     NAME INPUT OBSERVED... ; ENDING ; SHARED
 *
 * As a program, it takes a shared library, and then for each program in that library its name and
 * the digits of the inputs to run it on. Rust supplies INPUTS and SHARED_BYTES.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unwind.h>

/* A run that makes more observations, or takes more processor time, counts as endless. */
enum { MAX_OBSERVATIONS = 100000, MAX_MICROSECONDS = 200000 };
/* More exceptions than a program ever has in flight. */
enum { EXCEPTION_RECORDS = 1024 };

static const uint64_t inputs[][3] = INPUTS;
static sigjmp_buf escape;
static const char *ending;
static long observations;

static void end(const char *how) {
  ending = how;
  siglongjmp(escape, 1);
}

void observe(int64_t value) {
  if ((uintptr_t)__builtin_frame_address(0) % 16 != 0) end("misaligned stack");
  if (++observations > MAX_OBSERVATIONS) end("no end");
  printf(" %ld", value);
  /* Whatever a callee may change does change. */
  __asm__ volatile(".irp r,ax,cx,dx,si,di,8,9,10,11\n mov $-77, %%r\\r\n.endr\n"
                   ".irp r,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                   " pcmpeqd %%xmm\\r, %%xmm\\r\n.endr"
                   ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11");
}

/* To the program, another thread does this. */
void run_other_thread(int *flag, uint64_t *data) { *data = ~*data; }

static _Unwind_Reason_Code stop(int version, _Unwind_Action actions,
                                _Unwind_Exception_Class class, struct _Unwind_Exception *exception,
                                struct _Unwind_Context *context, void *data) {
  if (actions & _UA_END_OF_STACK) end("throws");
  return _URC_NO_REASON;
}

/* A cleanup may throw and catch while its own exception waits, so each gets its own record. */
void throw_exception(void) {
  static struct _Unwind_Exception records[EXCEPTION_RECORDS];
  static unsigned next;
  _Unwind_ForcedUnwind(&records[next++ % EXCEPTION_RECORDS], stop, NULL);
  end("cannot unwind");
}

/* Calls `entry` with a mark in each callee-saved register. Sets `spoilt` if one has lost it. */
int64_t call_marked(uint64_t a, uint64_t b, uint64_t c, void *entry);
__attribute__((visibility("hidden"))) char spoilt;
__asm__(".text\ncall_marked:\n"
        ".irp r,bx,bp,12,13,14,15\n push %r\\r\n lea -77(%rsp), %r\\r\n.endr\n"
        "push %rax\n call *%rcx\n pop %rcx\n"
        ".irp r,15,14,13,12,bp,bx\n lea -77(%rsp), %rcx\n cmp %rcx, %r\\r\n"
        " setne %cl\n or %cl, spoilt(%rip)\n pop %r\\r\n.endr\n"
        "ret");

static void on_signal(int number) { end(number == SIGVTALRM ? "no end" : strsignal(number)); }

void run_program(const char *name, int input, void *entry, const unsigned char *shared) {
  const struct itimerval limit = {.it_value.tv_usec = MAX_MICROSECONDS}, never = {0};
  printf("%s %d", name, input);
  observations = spoilt = 0;
  if (sigsetjmp(escape, 1) == 0) {
    setitimer(ITIMER_VIRTUAL, &limit, NULL);
    int64_t result = call_marked(inputs[input][0], inputs[input][1], inputs[input][2], entry);
    if (spoilt) end("a callee-saved register changes");
    printf(" ; returns %ld ; ", result);
  } else {
    __asm__ volatile("fninit");
    printf(" ; %s ; ", ending);
  }
  setitimer(ITIMER_VIRTUAL, &never, NULL);
  for (int i = 0; shared && i < SHARED_BYTES; i++) printf("%02x", shared[i]);
  printf("\n");
}

static void *find(void *library, const char *name, const char *symbol) {
  char full[100];
  snprintf(full, sizeof full, "%s.%s", name, symbol);
  return dlsym(library, full);
}

int main(int argc, char **argv) {
  static char stack[1 << 16];
  const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGVTALRM};
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
    sigaction(signals[i], &action, NULL);
  /* Loading the library anew gives each input fresh variables. */
  for (size_t input = 0; input < sizeof inputs / sizeof *inputs; input++) {
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) {
      fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
    for (int i = 2; i + 1 < argc; i += 2) {
      const char *name = argv[i], *digits = argv[i + 1];
      if (strchr(digits, '0' + input))
        run_program(name, input, find(library, name, "test"), find(library, name, "shared"));
    }
    dlclose(library);
  }
}
