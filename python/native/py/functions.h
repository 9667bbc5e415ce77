/* Functions and classes for Python to call. Their arguments are positional. */
#ifndef LINNET_PYTHON_PY_FUNCTIONS_H
#define LINNET_PYTHON_PY_FUNCTIONS_H

#include "casts.h"

namespace py {

/* A C++ function of any type. `invoke` gets exactly `arity` arguments. */
struct function {
    void (*target)();
    object (*invoke)(void (*target)(), PyObject *const *arguments);
    size_t arity;
};

enum { MOST_ARGUMENTS = 16 };

template <class Result, class... Parameters, size_t... index>
object invoke(Result (*target)(Parameters...), [[maybe_unused]] PyObject *const *arguments,
              std::index_sequence<index...>) {
    if constexpr (std::is_void_v<Result>) {
        target(cast<Parameters>(arguments[index])...);
        return none();
    } else {
        return to_object(target(cast<Parameters>(arguments[index])...));
    }
}

template <class Result, class... Parameters> function wrap(Result (*target)(Parameters...)) {
    static_assert(sizeof...(Parameters) <= MOST_ARGUMENTS);
    return {reinterpret_cast<void (*)()>(target),
            [](void (*erased)(), PyObject *const *arguments) {
                return invoke(reinterpret_cast<Result (*)(Parameters...)>(erased), arguments,
                              std::index_sequence_for<Parameters...>());
            },
            sizeof...(Parameters)};
}

/* In a catch block: makes the exception Python's, and gives null. */
PyObject *pass_to_python() noexcept;

/* A module or a class. */
class scope : public object {
  public:
    explicit scope(handle of) : object(of) {
    }
    template <class T> void set(const char *name, T &&value) {
        require(PyObject_SetAttrString(raw, name, to_object(std::forward<T>(value)).ptr()));
    }
    /* `target` is a function, or a lambda that captures nothing. */
    template <class Target> scope &def(const char *name, Target target) {
        add_function(name, wrap(+target), false);
        return *this;
    }

  protected:
    void add_function(const char *name, function target, bool is_method);
    void add_property(const char *name, function getter, function setter);
};

object make_class(scope &module, const char *full_name, size_t size, newfunc create,
                  destructor destroy);
void free_instance(PyObject *self);

/* Its objects hold a T, which starts as T(). A method, __init__ too, takes that first. */
template <class T> class class_ : public scope {
  public:
    class_(scope &module, const char *full_name)
        : scope(make_class(module, full_name, sizeof(instance<T>), create, destroy)) {
        instance<T>::type = reinterpret_cast<PyTypeObject *>(object(*this).release());
    }
    template <class Target> class_ &def(const char *name, Target target) {
        add_function(name, wrap(+target), true);
        return *this;
    }
    template <class Target> class_ &def_static(const char *name, Target target) {
        scope::def(name, target);
        return *this;
    }
    template <class Get> class_ &def_property(const char *name, Get get) {
        add_property(name, wrap(+get), {});
        return *this;
    }
    template <class Get, class Set> class_ &def_property(const char *name, Get getter, Set setter) {
        add_property(name, wrap(+getter), wrap(+setter));
        return *this;
    }

  private:
    static PyObject *create(PyTypeObject *type, PyObject *, PyObject *) {
        try {
            return instance<T>::make(type).release();
        } catch (const std::exception &) {
            return pass_to_python();
        }
    }
    static void destroy(PyObject *self) {
        instance<T>::of(self).~T();
        free_instance(self);
    }
};

} // namespace py

#endif
