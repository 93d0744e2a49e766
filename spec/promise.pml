/* A promise is a variable, so that Spin names the one that is broken. With -DONLY=name, it goes on past the others. */
#ifdef ONLY
#define promise(name, holds) ONLY = true; name = (holds); assert(ONLY)
#else
#define promise(name, holds) name = (holds); assert(name)
#endif
