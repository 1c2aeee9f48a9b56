/* Makes an instruction of a function. Its parameters' types say how the sources are read. */
#ifndef TGEN_TESTS_AMD_FORMS_H
#define TGEN_TESTS_AMD_FORMS_H

#include "machine.h"

#include <utility>

template <typename Function> struct Signature : Signature<decltype(&Function::operator())> {};

template <typename Function, typename Result, typename... Sources>
struct Signature<Result (Function::*)(Sources...) const> {
    using Places = std::index_sequence_for<Sources...>;

    static void require_sources(const Instruction &instruction) {
        if (instruction.sources.size() != sizeof...(Sources))
            stop("the number of operands is not the expected one");
    }

    template <size_t... K>
    static Result once(Function f, const Wave &wave, const Instruction &instruction,
                       std::index_sequence<K...>) {
        require_sources(instruction);
        return f(scalar_of<Sources>(wave, instruction.sources[K])...);
    }

    static Lanes<Result> each(Function f, int lanes, const Lanes<Sources> &...sources) {
        Lanes<Result> results;
        for (int first = 0; first < lanes; first += 32)
            for (int k = first; k < first + 32; k++)
                results.at[k] = f(sources.at[k]...);
        return results;
    }

    template <size_t... K>
    static Lanes<Result> each(Function f, const Wave &wave, const Instruction &instruction,
                              std::index_sequence<K...>) {
        require_sources(instruction);
        return each(f, wave.lanes, Lanes<Sources>(wave, instruction.sources[K])...);
    }
};

template <typename Function>
auto apply_once(Function f, const Wave &wave, const Instruction &instruction) {
    return Signature<Function>::once(f, wave, instruction, typename Signature<Function>::Places{});
}

template <typename Function>
auto apply_to_lanes(Function f, const Wave &wave, const Instruction &instruction) {
    return Signature<Function>::each(f, wave, instruction, typename Signature<Function>::Places{});
}

/* The `clamp` of a float result. */
template <typename T> void clamp_to_unit(Lanes<T> &results) {
    if constexpr (is_real<T>)
        for (T &x : results.at)
            x = x > 0 ? (x < 1 ? x : (T)1) : (T)0;
    else
        stop("this instruction's clamp is not modelled");
}

template <typename Function> Handler vector(Function f) {
    return [f](Wave &wave, const Instruction &instruction) {
        auto results = apply_to_lanes(f, wave, instruction);
        if (instruction.clamps)
            clamp_to_unit(results);
        results.write(wave, instruction.result);
    };
}

template <typename Function> Handler scalar(Function f) {
    return [f](Wave &wave, const Instruction &instruction) {
        auto result = apply_once(f, wave, instruction);
        write_scalar(wave, instruction.result, as<u64>(result), sizeof result);
    };
}

/* One bit for each active lane. */
inline u64 mask_of(const Wave &wave, const Lanes<bool> &truths) {
    u64 bits = 0;
    for (int k = 0; k < wave.lanes; k++)
        bits |= (u64)truths.at[k] << k;
    return bits & wave.mask(EXEC);
}

#endif
