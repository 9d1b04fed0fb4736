#pragma once

int TreeAnswer();
