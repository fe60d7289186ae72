from hf_vlaug.runtime.scheduler import ask, run_together


def test_requests_are_pooled_and_new_searches_replace_finished_ones():
    calls = []

    def double(numbers):
        calls.append(len(numbers))
        return [2 * number for number in numbers]

    def search(number):
        for _ in range(number % 3):
            (number,) = yield from ask(double, [number])
        return number

    outcomes = dict(run_together(((1, search(number)) for number in range(30)), capacity=4))
    assert outcomes == {number: number * 2 ** (number % 3) for number in range(30)}
    assert set(calls[:-2]) == {4}
