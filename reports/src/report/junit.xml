{% macro having(tests, result) %}{{ tests|selectattr("result", "eq", result)|list|length }}{% endmacro %}
{% set all = namespace(tests=[]) %}
{% for _, tests in suites %}{% set all.tests = all.tests + tests %}{% endfor %}
<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="midfuzz" tests="{{ all.tests|length }}" failures="{{ having(all.tests, "failure") }}" errors="{{ having(all.tests, "error") }}" time="{{ seconds|round(3) }}">
{% for name, tests in suites %}
  <testsuite name="midfuzz.{{ name }}" tests="{{ tests|length }}" failures="{{ having(tests, "failure") }}" errors="{{ having(tests, "error") }}" skipped="{{ having(tests, "skipped") }}" time="{{ seconds|round(3) if loop.last else 0 }}"{% if started %} timestamp="{{ started }}"{% endif %}>
{% for test in tests %}
    <testcase classname="midfuzz.{{ name }}" name="{{ test.name }}" time="0">
{% if test.result in ["failure", "error"] %}
      <{{ test.result }} type="{{ test.kind or name }}" message="{{ test.message }}">{{ test.text }}</{{ test.result }}>
{% else %}
{% if test.result %}
      <skipped message="{{ test.message }}"/>
{% endif %}
      <system-out>{{ test.text }}</system-out>
{% endif %}
    </testcase>
{% endfor %}
  </testsuite>
{% endfor %}
</testsuites>
