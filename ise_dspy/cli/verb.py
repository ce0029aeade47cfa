"""What every verb does with its arguments."""

from typing import Any

from typer.core import TyperCommand, TyperOption


class Verb(TyperCommand):
    """Refuses a flag that takes one value and is given two. Typer would keep the last in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [one for one in self.params if isinstance(one, TyperOption) and not (one.multiple or one.is_flag)]
        parser = self.make_parser(ctx)
        for option in single:
            parser.add_option(obj=option, opts=option.opts, dest=option.name, action="append")
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(set(given.get(option.name or "", ()))) > 1:
                ctx.fail(f"{option.opts[0]} takes one value, and was given more than once. Keep one.")
        return super().parse_args(ctx, args)
