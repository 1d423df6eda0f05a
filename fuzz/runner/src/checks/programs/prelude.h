/* Begins every generated file. The system's headers would take clang longer than all the rest. */
#ifdef __cplusplus
#define EXTERN_C extern "C"
#else
#define EXTERN_C
#endif

EXTERN_C int dprintf(int, const char *, ...);
EXTERN_C int pthread_create(unsigned long *, const void *, void *(*)(void *), void *);
EXTERN_C int pthread_join(unsigned long, void **);

/* Prints an expression and its value, unbuffered, so that a crash loses nothing. */
#define SEE(...) dprintf(1, "%s = %ld\n", #__VA_ARGS__, (long)(__VA_ARGS__))
/* A value that no optimizer knows. */
#define OPAQUE(...) ({ __typeof__(__VA_ARGS__) volatile opaque = (__VA_ARGS__); opaque; })
#define ON_THREAD(function) \
  ({ unsigned long thread; pthread_create(&thread, 0, function, 0); pthread_join(thread, 0); })
